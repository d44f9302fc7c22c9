package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/bucketplane/bucketplane/internal/failure"
)

// logger returns the logger that the libraries speak through.
func (a *app) logger() *slog.Logger { return slog.New(messages{verbose: a.verbose}) }

// messages is a log handler that writes to stderr. It says warnings, but for a retry's,
// and with --verbose everything.
type messages struct{ verbose bool }

func (m messages) Enabled(_ context.Context, level slog.Level) bool {
	return m.verbose || level >= slog.LevelWarn
}
func (m messages) WithAttrs([]slog.Attr) slog.Handler { return m }
func (m messages) WithGroup(string) slog.Handler      { return m }

func (m messages) Handle(_ context.Context, record slog.Record) error {
	message := record.Message
	switch {
	case message == failure.RetryMessage && !m.verbose:
		return nil
	case message != failure.RetryMessage && record.Level >= slog.LevelWarn:
		message = "warning: " + message
	}
	record.Attrs(func(attribute slog.Attr) bool {
		message += fmt.Sprintf("; %s: %s", attribute.Key, attribute.Value)
		return true
	})
	// A renewal logs through here, and must not wait long for a stderr that nobody reads.
	said := make(chan struct{})
	go func() { say(message); close(said) }()
	select {
	case <-said:
	case <-time.After(50 * time.Millisecond):
	}
	return nil
}
