// Package lab is the module of the checks and benchmarks that need heavy
// dependencies, which the library's own go.mod does without.
package lab
