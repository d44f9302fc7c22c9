package controlplane_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// These go through the real SDKs. With parts made tiny, S3 still has one part for up to 5 MiB, and
// GCS one for each 256 KiB. The conformance suite sends S3 two.

func countCalls(calls []rig.Call, op rig.Op) int {
	return len(slices.DeleteFunc(ops(calls), func(other rig.Op) bool { return other != op }))
}

func TestEachCloudServesRangesOfOneVersion(t *testing.T) {
	t.Parallel()
	content := rig.Noise(40_000)
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		d := rig.WithParts(p.Open(t), 16_000)
		p.Plant(t, "f", content)
		requireObject(t, d, "f", content)
		require.Greater(t, countCalls(p.Calls(), rig.Read), 5)

		p.Script(func(x *rig.Exchange) { x.Request.Header.Del("Range") })
		requireObject(t, d, "f", content)

		p.Script(nil)
		body, _, err := spooling(d, newFile()).Open(t.Context(), "f")
		require.NoError(t, err)
		defer body.Close()
		p.Plant(t, "f", "short")
		_, err = io.ReadAll(body)
		require.ErrorIs(t, err, controlplane.ErrConflict)
	})
}

func TestEachCloudSendsOnlyTheBrokenPartAgain(t *testing.T) {
	t.Parallel()
	content := rig.Noise(300 << 10)
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		d := rig.WithParts(p.Open(t), 128<<10)
		for _, op := range []rig.Op{rig.WritePart, rig.Write} {
			p.Calls()
			p.Fault(1, op, "", storeThenDrop)
			version, err := d.Objects().Create(t.Context(), string(op), rig.Body(content), nil)
			require.NoError(t, err)
			calls := p.Calls()
			require.Equal(t, 1, countCalls(calls, rig.BeginUpload))
			require.Equal(t, 3, countCalls(calls, rig.WritePart)+countCalls(calls, rig.Write))

			_, err = d.Objects().PutIfVersion(t.Context(), string(op), rig.Body(content), nil, version)
			require.NoError(t, err)
			requireObject(t, p.Open(t), string(op), content)
		}
	})
}

func TestS3sAnswersToAnUploadInParts(t *testing.T) {
	t.Parallel()
	content := rig.Noise(100)
	p := rig.New(t, rig.S3).Proxy(t)
	answer := func(status int, code string) func(*rig.Exchange) {
		return func(x *rig.Exchange) { x.Fail(status, code, "As scripted") }
	}
	overtaken := func(x *rig.Exchange) {
		p.Plant(t, x.Key, "a rival's")
		answer(http.StatusOK, "PreconditionFailed")(x)
	}
	blank := func(x *rig.Exchange) { x.Send(&rig.Reply{Status: http.StatusOK, Body: []byte("  ")}) }
	for name, c := range map[string]struct {
		op             rig.Op
		fault          func(*rig.Exchange)
		begins, aborts int
		want           error
	}{
		"a race":                    {rig.Write, answer(http.StatusConflict, "ConditionalRequestConflict"), 2, 1, nil},
		"a fault inside a 200":      {rig.Write, answer(http.StatusOK, "InternalError"), 1, 0, nil},
		"a conflict inside a 200":   {rig.Write, overtaken, 1, 1, controlplane.ErrConflict},
		"a conflict with no rival":  {rig.Write, answer(http.StatusOK, "PreconditionFailed"), 2, 1, nil},
		"a 200 that never tells":    {rig.Write, blank, 1, 0, nil},
		"an upload that has gone":   {rig.WritePart, answer(http.StatusNotFound, "NoSuchUpload"), 2, 1, nil},
		"no CRC32C on a part":       {rig.WritePart, answer(http.StatusBadRequest, "InvalidArgument"), 2, 1, nil},
		"no CRC32C at all":          {rig.BeginUpload, answer(http.StatusNotImplemented, "NotImplemented"), 2, 0, nil},
		"no conditions on parts":    {rig.Write, answer(http.StatusNotImplemented, "NotImplemented"), 1, 1, nil},
		"a policy that bars parts":  {rig.WritePart, (*rig.Exchange).Deny, 1, 1, nil},
		"a policy that bars starts": {rig.BeginUpload, (*rig.Exchange).Deny, 1, 0, nil},
	} {
		p.Calls()
		p.Fault(1, c.op, "", c.fault)
		_, err := rig.WithParts(p.Open(t), 8).Objects().Create(t.Context(), name, rig.Body(content), nil)
		require.ErrorIs(t, err, c.want, name)
		calls := p.Calls()
		require.Equal(t, c.begins, countCalls(calls, rig.BeginUpload), name)
		require.Equal(t, c.aborts, countCalls(calls, rig.AbortUpload), name)
		if c.want == nil {
			requireObject(t, p.Open(t), name, content)
		}
	}
}

func TestEveryPartOnS3CarriesAChecksumThatTheServiceTakes(t *testing.T) {
	t.Parallel()
	p := rig.New(t, rig.S3).Proxy(t)
	for _, takes := range []string{"X-Amz-Checksum-Crc32c", "Content-Md5", "X-Amz-Checksum-Sha256"} {
		var checked atomic.Bool
		p.Script(func(x *rig.Exchange) {
			switch header := x.Request.Header; {
			case x.Op == rig.BeginUpload && takes == "X-Amz-Checksum-Crc32c":
				x.Forward().Header.Set("X-Amz-Checksum-Algorithm", "CRC32C")
			case x.Op == rig.BeginUpload:
				x.Forward().Header.Del("X-Amz-Checksum-Algorithm")
			case x.Op == rig.WritePart && header.Get("Content-Md5") != "" && takes != "Content-Md5":
				x.Fail(http.StatusNotImplemented, "NotImplemented", "A header that you provided is not implemented")
			case x.Op == rig.WritePart:
				checked.Store(header.Get(takes) != "")
			}
		})
		_, err := rig.WithParts(p.Open(t), 8).Objects().Put(t.Context(), "f", rig.Body(tenParts), nil)
		require.NoError(t, err, takes)
		require.True(t, checked.Load(), takes)
	}
}

func TestAnUploadInPartsBeginsWithTheEncryptionSettings(t *testing.T) {
	t.Parallel()
	p := rig.New(t, rig.S3).Proxy(t)
	p.Script(func(x *rig.Exchange) {
		if encrypted := x.Request.Header.Get("X-Amz-Server-Side-Encryption") == "AES256"; encrypted != (x.Op == rig.BeginUpload) {
			x.Deny()
		}
	})
	d, err := anystore.Open(t.Context(), p.URL()+"&sse=AES256", controlplane.Options{})
	require.NoError(t, err)
	defer d.Close()
	_, err = rig.WithParts(d, 8).Objects().Put(t.Context(), "f", rig.Body(tenParts), nil)
	require.NoError(t, err)
	require.Equal(t, 1, countCalls(p.Calls(), rig.WritePart))
}

func TestAPolicyWithOnlyPutObjectStillUploads(t *testing.T) {
	t.Parallel()
	p := rig.New(t, rig.S3).Proxy(t)
	p.Script(func(x *rig.Exchange) {
		if !slices.Contains([]rig.Op{rig.BeginUpload, rig.WritePart, rig.Write}, x.Op) {
			x.Deny()
		}
	})
	objects := rig.WithParts(p.Open(t), 8).Objects()
	_, err := objects.Create(t.Context(), "f", rig.Body(tenParts), nil)
	require.NoError(t, err)
	_, err = objects.Create(t.Context(), "f", rig.Body(tenParts+"more"), nil)
	require.ErrorIs(t, err, controlplane.ErrConflict, "the service's own condition holds, and a denied abort hides nothing")
}

func TestGCSIsSentOnlyWhatItLacksOfAChunk(t *testing.T) {
	t.Parallel()
	content := rig.Noise(1100 << 10)
	p := rig.New(t, rig.GCS).Proxy(t)
	var sent atomic.Int64
	p.Script(func(x *rig.Exchange) {
		if x.Op == rig.WritePart && sent.Load() == 0 { // it keeps half
			x.Body = x.Body[:256<<10]
			x.Request.Header.Set("Content-Range", fmt.Sprintf("bytes 0-%d/%d", len(x.Body)-1, len(content)))
		}
		if x.Op == rig.WritePart || x.Op == rig.Write {
			sent.Add(int64(len(x.Body)))
		}
	})
	_, err := rig.WithParts(p.Open(t), 512<<10).Objects().Put(t.Context(), "f", rig.Body(content), nil)
	require.NoError(t, err)
	require.EqualValues(t, len(content), sent.Load())
	requireObject(t, p.Open(t), "f", content)
}

func TestAnUploadsSessionOnGCSReachesNoErrorOrLog(t *testing.T) {
	t.Parallel()
	p := rig.New(t, rig.GCS).Proxy(t)
	for name, fault := range map[string]func(*rig.Exchange){
		"dropped": (*rig.Exchange).Drop,
		"quoted": func(x *rig.Exchange) {
			x.Fail(http.StatusBadGateway, "", "no way to "+x.Request.RequestURI[strings.Index(x.Request.RequestURI, "upload_id"):])
		},
	} {
		var session atomic.Pointer[string]
		p.Fault(rig.Forever, rig.Write, "", func(x *rig.Exchange) {
			session.Store(new(x.Request.URL.Query().Get("upload_id")))
			fault(x)
		})
		var shown bytes.Buffer
		d := p.OpenWith(t, controlplane.Options{Attempts: 2, Logger: slog.New(slog.NewTextHandler(&shown, &slog.HandlerOptions{Level: slog.LevelDebug}))})
		_, err := rig.WithParts(d, 8).Objects().Put(t.Context(), "f", rig.Body(tenParts), nil)
		require.Error(t, err)
		showCauses(&shown, err)
		require.NotEmpty(t, *session.Load())
		require.NotContains(t, shown.String(), *session.Load(), "%s: the session was shown", name)
	}
}

// showCauses writes the text of an error, and of all that it wraps.
func showCauses(w io.Writer, err error) {
	if err == nil {
		return
	}
	fmt.Fprintln(w, err)
	showCauses(w, errors.Unwrap(err))
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, cause := range joined.Unwrap() {
			showCauses(w, cause)
		}
	}
}
