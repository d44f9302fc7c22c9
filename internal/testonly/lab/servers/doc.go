// Package servers runs the conformance suite, the doctor, contending leases and a sync
// against MinIO and SeaweedFS, which are real storage servers, and against ministack
// behind TLS.
//
// Its tests need the build tag "servers", and the programs that CONTRIBUTING.md names.
package servers
