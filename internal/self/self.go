// Package self says who this process is, for the records that name a holder.
// The names are for people, and never decide anything.
package self

import (
	"cmp"
	"os"
	"os/user"
	"sync"
)

// Identity names a process.
type Identity struct {
	Holder   string // user@host
	Hostname string
	PID      int
}

// Identify returns this process's identity. What cannot be found out is "unknown".
var Identify = sync.OnceValue(func() Identity {
	host, _ := os.Hostname()
	host = cmp.Or(host, "unknown")
	name := os.Getenv("USER")
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	return Identity{Holder: cmp.Or(name, "unknown") + "@" + host, Hostname: host, PID: os.Getpid()}
})
