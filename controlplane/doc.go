// Package controlplane keeps small records in a datastore's bucket, at
// <prefix>/_control/, and holds everything that the back ends share.
//
// Open a [Datastore] with package anystore, s3store, gcsstore or localstore. Its
// [Store] values hold records, and its [Objects] hold everything else. Code that
// needs the writer lease takes a [Provider].
//
// # Cost
//
// Opening makes no request. A call makes one (a listing, one for each page).
// The only extras are retries, reading back a write whose reply was lost, the
// comparison before a conditional delete and after a refused one, and one listing
// to confirm a 404 that does not say what is missing, unless the bucket answered
// within the last minute. A conditional write that stays throttled is also read back.
//
// An object of over 16 MiB takes more. A download makes a request for each MiB. An upload makes
// one for each part of 8 MiB or more, one to begin and one to complete, and with a condition it
// looks at the key before and after the parts.
//
// # Large objects
//
// A conditional upload looks at the key in case the service tests conditions only on plain
// writes. If a service or a policy refuses parts, an object of up to 5 GiB is sent whole, with a
// warning in the log. [Objects.Open] uses one connection, and reads from the start if the service
// ignores ranges. A directory needs neither parts nor ranges, and takes 1 TiB in one write.
//
// # Keys
//
// A key is UTF-8, separated by slashes, with no empty, "." or ".." segment and
// no control character, and fits 1,024 bytes together with its prefix. Any other
// key gives [ErrInvalidKey], and nothing is sent.
//
// # Absent means absent
//
// [ErrNotFound] is for a missing record and nothing else. A missing bucket,
// denied access, a server's fault, a wrong endpoint and an ended context are
// other errors. A context that has already ended sends nothing.
//
// # Lost replies
//
// Failed requests are sent again, within [Options]. Every write carries a random
// id, so when the reply to a conditional write is lost and the retry is refused,
// the id tells whose write is there; equal bytes are never taken as proof. A
// write or delete that ends without evidence gives [ErrOutcomeUnknown].
//
// A request whose reply was lost cannot be recalled. A write or delete that was
// retried, or whose outcome is unknown, can therefore apply twice, or late: after
// the call has returned. Its condition, if it has one, is tested each time.
//
// # Logs and traces
//
// Retries are logged to [Options.Logger]. Each call is a span, and each request is counted
// and timed, through OpenTelemetry's global providers. None of these holds a secret or a
// record's bytes.
package controlplane
