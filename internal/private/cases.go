package private

// Fault describes a failed case of the conformance suite, for doctor.
type Fault struct {
	// What is the reason without the advice, which is for the author of a provider.
	What string
	// IsInterruption says that the context had ended by the time that the case failed.
	IsInterruption bool
	// IsOverstatedAge says that a record looked older than it was.
	IsOverstatedAge bool
}

// InCase is what conformance.Case embeds.
type InCase struct{ of Fault }

// NewInCase returns the field for a case that has failed in that way.
func NewInCase(of Fault) InCase { return InCase{of} }

func (c InCase) fault() Fault { return c.of }

// FaultOf returns the fault of a conformance.Case.
func FaultOf(c interface{ fault() Fault }) Fault { return c.fault() }
