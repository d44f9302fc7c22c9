// Package servers runs the conformance suite, the doctor and a short lease run
// against SeaweedFS, a real storage server, and against ministack behind TLS.
//
// Its tests need the build tag "servers", and SeaweedFS's weed program, either on
// the PATH or named by BUCKETPLANE_SEAWEEDFS.
package servers
