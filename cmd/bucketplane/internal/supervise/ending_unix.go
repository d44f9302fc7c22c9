//go:build unix

package supervise

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"
)

const (
	// lookEvery is how often a group that is ending is looked at. Only the command's own end is reported to us.
	lookEvery = 20 * time.Millisecond
	// settleLimit is how long a group may take to follow its command unasked, as a tee of its output does.
	settleLimit = 250 * time.Millisecond
	// killLimit is how long SIGKILL may take.
	killLimit = 5 * time.Second
)

// pass passes on a signal that asks the command to stop.
func (g *group) pass(s syscall.Signal) {
	if s == syscall.SIGTERM {
		g.termPassedAt = time.Now()
	}
	g.wake(s)
}

// terminate asks the group to end, and allows it the grace at most. A later call can only shorten that.
func (g *group) terminate(grace time.Duration) {
	// Many programs take a second SIGTERM as an order to stop saving.
	if g.killAt.IsZero() && time.Since(g.termPassedAt) >= grace {
		g.wake(syscall.SIGTERM)
	}
	if at := time.Now().Add(grace); g.killAt.IsZero() || at.Before(g.killAt) {
		g.killAt = at
		g.graceOver = time.After(grace)
	}
}

func (g *group) kill() {
	g.result.Killed = true
	g.send(syscall.SIGKILL)
}

// clear ends what the command left behind.
func (g *group) clear(ctx context.Context) {
	if g.killAt.IsZero() {
		g.result.LeftRunning = !g.settles(ctx)
	}
	if !g.exists() {
		return
	}
	g.terminate(g.Grace)
	for ended := ctx.Done(); !g.result.Killed && g.running(); {
		select {
		case s := <-g.Signals:
			g.pass(s.(syscall.Signal))
		case <-ended:
			ended = nil
			g.terminate(g.LossGrace)
		case <-g.graceOver:
			g.kill()
		case <-time.After(lookEvery):
		}
	}
	if g.exists() { // What looks like a zombie may have threads that still run.
		g.send(syscall.SIGKILL)
	}
	for giveUp := time.Now().Add(killLimit); g.running(); time.Sleep(lookEvery) {
		if time.Now().After(giveUp) {
			g.notice(fmt.Sprintf("some of the command's process group (%d) has survived SIGKILL", g.id))
			return
		}
	}
}

// settles reports whether the group ends by itself within a moment. It does not wait once ctx has ended.
func (g *group) settles(ctx context.Context) bool {
	for giveUp := time.Now().Add(settleLimit); g.running(); time.Sleep(lookEvery) {
		if ctx.Err() != nil || time.Now().After(giveUp) {
			return false
		}
	}
	return true
}

func (g *group) exists() bool { return !errors.Is(syscall.Kill(-g.id, 0), syscall.ESRCH) }

func (g *group) running() bool { return g.exists() && !onlyZombies(g.id) }
