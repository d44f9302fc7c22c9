package conformance

import "context"

// CheckOne is [Check] for the case with that name alone.
func CheckOne(ctx context.Context, h Harness, name string) (r Report) {
	s := newSuite(h)
	for _, c := range s.cases {
		if c.name == name {
			r.Cases = append(r.Cases, s.result(ctx, c))
		}
	}
	return r
}
