// Package quirks is how this module's drivers tell doctor and controlplane what they know of
// their settings and of their service.
package quirks

// Mistake is a setting that gives this process another datastore than its peers have.
type Mistake struct {
	What string
	Fix  string
}

// SettingsChecker is a driver that can find mistakes without a request.
type SettingsChecker interface {
	Mistakes() []Mistake
}

// Remote is a driver that talks to a service.
type Remote interface {
	// Endpoint returns the service's address, with no secret, or "" if it is the cloud's own.
	Endpoint() string
}

// Reporter is a driver that adapts to its service.
type Reporter interface {
	// Quirks describes each way in which the service has needed special treatment so far.
	Quirks() []string
}

// Unlimited is a driver whose plain write takes an object of any size, so that it needs no parts.
type Unlimited interface {
	// WritesAnySize only marks the driver.
	WritesAnySize()
}
