// Package planted shows that the checks can fail. Its tests put one bug at a time
// into the product, through a build overlay that leaves the source alone, and demand
// that a named check catches it. make planted runs them.
package planted
