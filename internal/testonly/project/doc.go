// Package project holds the tests of the repository as a whole: its exported API,
// the order of its imports, and its documents.
package project
