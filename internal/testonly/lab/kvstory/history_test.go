//go:build unix

package kvstory

import (
	"errors"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/anishathalye/porcupine"
)

type outcome string

const (
	done    outcome = "acknowledged"
	refused outcome = "refused"
	unknown outcome = "of unknown outcome"
)

// operation is a request as its client saw it. A missing key reads as the empty value.
type operation struct {
	method, key, value string
	outcome            outcome
	idempotencyKey     string
	start, end         int64
}

// history makes requests, and records them.
type history struct {
	client     http.Client
	mu         sync.Mutex
	operations []operation
}

var epoch = time.Now()

func (h *history) put(p *process, key, value string) operation {
	return h.send(p, operation{method: http.MethodPut, key: key, value: value})
}

func (h *history) get(p *process, key string) operation {
	return h.send(p, operation{method: http.MethodGet, key: key})
}

func (h *history) send(p *process, o operation) operation { return h.record(h.try(p, o)) }

func (h *history) record(o operation) operation {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.operations = append(h.operations, o)
	return o
}

// try makes a request, and does not record it.
func (h *history) try(p *process, o operation) operation {
	o.start = int64(time.Since(epoch))
	status, body, err := h.exchange("http://"+p.address+"/keys/"+o.key, o)
	o.end = int64(time.Since(epoch))
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		o.outcome = refused
	case err != nil:
		o.outcome = unknown
	case status == http.StatusServiceUnavailable:
		o.outcome = refused
	case status == http.StatusNoContent, status == http.StatusNotFound:
		o.outcome = done
	case status == http.StatusOK:
		o.outcome, o.value = done, body
	default:
		o.outcome = unknown
	}
	return o
}

func (h *history) exchange(url string, o operation) (status int, body string, err error) {
	request, err := http.NewRequest(o.method, url, strings.NewReader(o.value))
	if err != nil {
		return 0, "", err
	}
	if o.idempotencyKey != "" {
		request.Header.Set("Idempotency-Key", o.idempotencyKey)
	}
	response, err := h.client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

// verdict checks each key as a register. A write of unknown outcome may take effect at any
// later time, so one whose value was never read is left out: it fits at the very end.
func verdict(operations []operation) porcupine.CheckResult {
	read := map[string]bool{}
	for _, o := range operations {
		if o.method == http.MethodGet {
			read[o.value] = true
		}
	}
	byKey := map[string][]porcupine.Operation{}
	for _, o := range operations {
		if o.outcome == unknown && o.method == http.MethodPut && read[o.value] {
			o.outcome, o.end = done, math.MaxInt64
		}
		if o.outcome == done {
			byKey[o.key] = append(byKey[o.key], porcupine.Operation{Input: o, Call: o.start, Return: o.end})
		}
	}
	register := porcupine.Model{
		Init: func() any { return "" }, // any: Porcupine's signatures
		Step: func(state, input, _ any) (bool, any) { // any: Porcupine's signatures
			o, _ := input.(operation)
			return o.method == http.MethodPut || state == o.value, o.value
		},
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		if result := porcupine.CheckOperationsTimeout(register, byKey[key], patience); result != porcupine.Ok {
			return result
		}
	}
	return porcupine.Ok
}
