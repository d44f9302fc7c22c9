package storm

import (
	"context"
	"log/slog"
)

// Noting returns a logger that adds an event to the history for each message that events names.
func (s *Storm) Noting(who string, events map[string]string) *slog.Logger {
	return slog.New(noting{Handler: slog.DiscardHandler, storm: s, who: who, events: events})
}

type noting struct {
	slog.Handler
	storm  *Storm
	who    string
	events map[string]string
}

func (noting) Enabled(context.Context, slog.Level) bool { return true }

func (n noting) Handle(_ context.Context, record slog.Record) error {
	if event, named := n.events[record.Message]; named {
		n.storm.Note(n.who, event, "")
	}
	return nil
}
