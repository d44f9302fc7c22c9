package controlplane

import (
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/quirks"
)

const (
	// usualPartSize is the least that a part holds. The other sizes follow from it, so that a test
	// can make them all tiny at once.
	usualPartSize = 8 << 20
	mostParts     = 10_000
	// partsAtOnce bounds one upload. Its gate decides how many of them are really sent.
	partsAtOnce = 32
	// rangesAhead bounds how far a download runs ahead of its reader. It is more than a gate lets
	// through, so that one slow range does not hold the others up.
	rangesAhead = 2 * partsAtOnce
	// rangeBuffer is the memory that a range takes while it is being received.
	rangeBuffer = 256 << 10
)

// isLarge reports whether an object is worth more than one request.
func (c *client) isLarge(size int64) bool { return size > 2*c.leastPart }

// rangeEnd returns where the range that starts at an offset of an object ends. Ranges are as large
// as parts, but smaller near the object's start, so that the gate soon learns what the line carries,
// and near its end, so that all connections finish together.
func (c *client) rangeEnd(offset, size int64) int64 {
	length := min(min(offset, size-offset)/16, c.leastPart)
	return min(offset+max(length, c.leastPart/8, 1), size)
}

// partSize returns the size of an object's parts, for a service that wants a multiple of unit.
func (c *client) partSize(size, unit int64) int64 {
	return unit * divideUp(max(c.leastPart, divideUp(size, mostParts)), unit)
}

func divideUp(a, b int64) int64 { return (a + b - 1) / b }

// partWriter returns the driver if it takes parts, or else nil.
func (c *client) partWriter() driver.PartWriter {
	if parts, ok := c.bucket.(driver.PartWriter); ok && parts.PartUnit() > 0 {
		return parts
	}
	return nil
}

// largestObject returns the most bytes that the driver can store under one key.
func (c *client) largestObject() int64 {
	if _, unlimited := c.bucket.(quirks.Unlimited); unlimited || c.partWriter() != nil {
		return layout.MaxObject
	}
	return layout.MaxSingleWrite
}
