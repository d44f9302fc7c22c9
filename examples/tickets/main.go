// Tickets hands out numbers, each once, from as many hosts as you start.
//
//	go run ./examples/tickets 127.0.0.1:8001    # and 8002
//	curl -X POST 127.0.0.1:8002
package main

import (
	"context"
	"fmt"
	"io"
	"log"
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
	address := os.Args[len(os.Args)-1]
	datastore, err := anystore.Open(ctx, "./demo-datastore", controlplane.Options{}) // or s3://acme/prod
	if err != nil {
		log.Fatal(err)
	}
	node, err := replica.New(datastore.Provider(), "tickets", &tickets{}, replica.Options{Address: address})
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		ticket, err := node.Propose(r.Context(), nil)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
		_, _ = w.Write(ticket)
	})
	go func() { log.Fatal(http.ListenAndServe(address, node.Forward(http.DefaultServeMux))) }()
	log.Fatal(node.Run(ctx))
}
