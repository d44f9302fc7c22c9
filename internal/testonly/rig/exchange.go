package rig

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/bucketplane/bucketplane/controlplane/driver"
)

// idleLimit is below ministack's, so that a forwarded write never meets a
// connection that it is closing.
const idleLimit = 2 * time.Second

// Exchange is one request in a proxy's hands. A script may change Request and
// Body before they are forwarded.
type Exchange struct {
	Call
	Request *http.Request
	Body    []byte

	proxy    *Proxy
	w        http.ResponseWriter
	reply    *Reply
	answered bool
}

// Reply is an answer, which a script may change before it is sent.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Forward lets the request take effect, once, even if its client has gone. The
// client gets nothing yet.
func (x *Exchange) Forward() *Reply {
	if x.reply != nil {
		return x.reply
	}
	x.reply = &Reply{Status: http.StatusBadGateway, Header: http.Header{}}
	request, err := http.NewRequestWithContext(x.proxy.closing, x.Request.Method, x.proxy.upstream+x.Request.URL.RequestURI(), bytes.NewReader(x.Body))
	must(err)
	request.Header = x.Request.Header.Clone()
	request.Header.Del("Expect")
	request.Host = x.Request.Host // it is signed, and MinIO checks signatures
	reply, err := x.proxy.transport.RoundTrip(request)
	if err != nil {
		return x.reply
	}
	defer reply.Body.Close()
	if body, err := io.ReadAll(reply.Body); err == nil {
		x.reply = &Reply{reply.StatusCode, reply.Header, body}
	}
	return x.reply
}

// Send answers the client.
func (x *Exchange) Send(r *Reply) { x.send(r, len(r.Body)) }

// Cut sends the real answer's headers and half of its body, then hangs up.
func (x *Exchange) Cut() {
	r := x.Forward()
	x.send(r, len(r.Body)/2)
	x.Drop()
}

func (x *Exchange) send(r *Reply, length int) {
	x.answered = true
	maps.Copy(x.w.Header(), r.Header)
	if x.Request.Method != http.MethodHead {
		x.w.Header().Set("Content-Length", strconv.Itoa(len(r.Body)))
	}
	x.w.WriteHeader(r.Status)
	_, _ = x.w.Write(r.Body[:length]) // the client may have gone
	_ = http.NewResponseController(x.w).Flush()
}

// Fail answers with an error as the site's service spells one. S3 shows code and
// message, and GCS the message.
func (x *Exchange) Fail(status int, code, message string) {
	kind, body := "application/xml", fmt.Sprintf("<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
	switch {
	case x.proxy.Kind == GCS && x.Op == Read:
		kind, body = "text/html; charset=UTF-8", message
	case x.proxy.Kind == GCS:
		kind, body = "application/json", fmt.Sprintf(`{"error":{"code":%d,"message":%q}}`, status, message)
	}
	x.Send(&Reply{status, http.Header{"Content-Type": {kind}}, []byte(body)})
}

// FailForReason answers as GCS does when it gives a reason beside its message.
func (x *Exchange) FailForReason(status int, reason, message string) {
	body := fmt.Sprintf(`{"error":{"code":%d,"message":%q,"errors":[{"domain":"global","reason":%q,"message":%[2]q}]}}`, status, message, reason)
	x.Send(&Reply{status, http.Header{"Content-Type": {"application/json"}}, []byte(body)})
}

// Deny answers 403.
func (x *Exchange) Deny() { x.Fail(http.StatusForbidden, "AccessDenied", "Access denied") }

// WebPage answers as a web server would.
func (x *Exchange) WebPage(status int) {
	x.Send(&Reply{status, http.Header{"Content-Type": {"text/html"}}, []byte("<html><body><h1>Welcome</h1></body></html>")})
}

// Drop closes the connection without an answer.
func (x *Exchange) Drop() {
	x.answered = true
	if conn, _, err := http.NewResponseController(x.w).Hijack(); err == nil {
		_ = conn.Close()
	}
}

// Hang never answers. It returns when the client gives up or the test ends.
func (x *Exchange) Hang() {
	select {
	case <-x.Request.Context().Done():
	case <-x.proxy.closing.Done():
	}
	x.Drop()
}

// IgnoreCondition forwards the request without its condition, as some services do.
func (x *Exchange) IgnoreCondition() {
	x.Request.Header.Del("If-None-Match")
	x.Request.Header.Del("If-Match")
	query := x.Request.URL.Query()
	query.Del("ifGenerationMatch")
	x.Request.URL.RawQuery = query.Encode()
}

// recognise tells what a request of either cloud asks for.
func (p *Proxy) recognise(r *http.Request) Call {
	query := r.URL.Query()
	call := Call{Op: Other}
	key, isObject := strings.CutPrefix(r.URL.Path, "/"+p.Bucket+"/")
	if p.Kind == GCS {
		_, key, isObject = strings.Cut(r.URL.Path, "/b/"+p.Bucket+"/o/")
	}
	isObject = isObject && key != ""
	switch {
	case query.Has("upload_id"):
		call.Op, key = chunkOp(r.Header.Get("Content-Range")), query.Get("name")
	case query.Get("uploadType") == "resumable":
		call.Op, key = BeginUpload, query.Get("name")
	case isObject && query.Has("uploads"):
		call.Op = BeginUpload
	case isObject && query.Has("uploadId"):
		call.Op = map[string]Op{http.MethodPut: WritePart, http.MethodPost: Write, http.MethodDelete: AbortUpload}[r.Method]
	case r.Method == http.MethodPost && strings.HasPrefix(r.URL.Path, "/upload/"):
		call.Op, key = Write, query.Get("name")
	case !isObject && r.Method == http.MethodGet && (query.Has("list-type") || strings.HasSuffix(r.URL.Path, "/o")):
		call.Op, key = List, query.Get("prefix")
	case !isObject:
	case r.Method == http.MethodPut:
		call.Op = Write
	case r.Method == http.MethodDelete:
		call.Op = Delete
	case r.Method == http.MethodHead || (p.Kind == GCS && query.Get("alt") != "media"):
		call.Op = Stat
	case r.Method == http.MethodGet:
		call.Op = Read
	}
	call.Key = strings.TrimPrefix(key, p.Prefix+"/")
	switch generation := query.Get("ifGenerationMatch"); {
	case r.Header.Get("If-None-Match") == "*" || generation == "0":
		call.Condition = driver.IfAbsent
	case r.Header.Get("If-Match") != "" || generation != "":
		call.Condition = driver.IfVersion
	}
	return call
}
