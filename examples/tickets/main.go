// Tickets hands out numbers, each once, from as many hosts as you start.
//
//	ADDRESS=127.0.0.1:8001 go run ./examples/tickets    # and 8002
//	curl -X POST 127.0.0.1:8002
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/replica"
)

type tickets struct{ last int }

func (t *tickets) Apply(int64, []byte) ([]byte, error) {
	t.last++
	return fmt.Appendln(nil, t.last), nil
}

func (t *tickets) Snapshot() (io.Reader, error) { return strings.NewReader(fmt.Sprint(t.last)), nil }

func (t *tickets) Restore(snapshot io.Reader) error {
	_, err := fmt.Fscan(snapshot, &t.last)
	return err
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	datastore, err := anystore.Open(ctx, "./demo-datastore", controlplane.Options{}) // or s3://acme/prod
	if err != nil {
		log.Fatal(err)
	}
	options := replica.Options{Address: cmp.Or(os.Getenv("ADDRESS"), "127.0.0.1:8001"), Logger: slog.Default()}
	node, err := replica.New(datastore.Provider(), "tickets", &tickets{}, options)
	if err != nil {
		log.Fatal(err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		if ticket, err := node.Propose(r.Context(), nil); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		} else {
			_, _ = w.Write(ticket)
		}
	})
	go func() { log.Fatal(http.ListenAndServe(options.Address, node.Forward(routes))) }()
	if err := node.Run(ctx); ctx.Err() == nil {
		log.Fatal(err)
	}
}
