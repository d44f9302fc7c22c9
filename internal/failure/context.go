package failure

import "context"

// These marks travel in a context so that they reach the store even through a user's
// wrapper, which hides every method but the five of the interface.
type (
	withoutRetries struct{}
	probing        struct{}
)

// WithoutRetries marks a Get, a Put or a PutIfAbsent that must be sent once at most.
func WithoutRetries(ctx context.Context) context.Context {
	return context.WithValue(ctx, withoutRetries{}, true)
}

// ForbidsRetries reports whether ctx came from [WithoutRetries].
func ForbidsRetries(ctx context.Context) bool { return ctx.Value(withoutRetries{}) != nil }

// Probing marks a record's create that tests the service. Only the service's own refusal may then
// count as a conflict, and not the finding that the key exists.
func Probing(ctx context.Context) context.Context { return context.WithValue(ctx, probing{}, true) }

// IsProbing reports whether ctx came from [Probing].
func IsProbing(ctx context.Context) bool { return ctx.Value(probing{}) != nil }
