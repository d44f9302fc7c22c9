package controlplane_test

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

// page is one scripted page of a listing of the root's records.
type page struct {
	keys      []string
	truncated bool
	next      string
}

func (p page) send(x *rig.Exchange, kind rig.Kind) {
	var entries []string
	if kind == rig.GCS {
		for _, key := range p.keys {
			entries = append(entries, fmt.Sprintf(`{"name":"prod/_control/%s","generation":"1"}`, key))
		}
		answer(200, "application/json", fmt.Sprintf(`{"kind":"storage#objects","nextPageToken":%q,"items":[%s]}`, p.next, strings.Join(entries, ",")))(x)
		return
	}
	for _, key := range p.keys {
		entries = append(entries, fmt.Sprintf(`<Contents><Key>prod/_control/%s</Key><ETag>"1"</ETag></Contents>`, key))
	}
	answer(200, "application/xml", fmt.Sprintf("<ListBucketResult><IsTruncated>%t</IsTruncated><NextContinuationToken>%s</NextContinuationToken>%s</ListBucketResult>",
		p.truncated, p.next, strings.Join(entries, "")))(x)
}

func token(query url.Values) string { return query.Get("continuation-token") + query.Get("pageToken") }

func TestAListingIsCompleteOrAnError(t *testing.T) {
	cases := []struct {
		name  string
		only  rig.Kind
		pages map[string]page // by the token that asks for each; any other is denied
		want  []string
		says  string
	}{
		{name: "an empty page that is truncated", want: []string{"a", "b"},
			pages: map[string]page{"": {nil, true, "1"}, "1": {[]string{"a"}, true, "2"}, "2": {nil, true, "3"}, "3": {keys: []string{"b"}}}},
		{name: "unsorted and repeated keys", want: []string{"a", "b", "c"},
			pages: map[string]page{"": {[]string{"c", "a"}, true, "1"}, "1": {keys: []string{"b", "a"}}}},
		{name: "keys that the service did not encode", want: []string{"a+b%2F"}, pages: map[string]page{"": {keys: []string{"a+b%2F"}}}},
		{name: "a truncated page with no token", only: rig.S3, says: "no continuation token",
			pages: map[string]page{"": {[]string{"a"}, true, ""}}},
		{name: "a token that repeats", says: "repeated a page token",
			pages: map[string]page{"": {[]string{"a"}, true, "1"}, "1": {nil, true, "2"}, "2": {nil, true, "1"}}},
		{name: "a later page that fails", says: "access denied", pages: map[string]page{"": {[]string{"a"}, true, "1"}}},
	}
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		root := p.OpenWith(t, once).Root()
		for _, c := range cases {
			if c.only != "" && c.only != p.Kind {
				continue
			}
			t.Run(c.name, func(t *testing.T) {
				var served atomic.Int64
				p.Script(func(x *rig.Exchange) {
					if page, ok := c.pages[token(x.Request.URL.Query())]; ok && served.Add(1) < 20 {
						page.send(x, p.Kind)
					} else {
						x.Deny()
					}
				})
				keys, err := root.List(t.Context(), "")
				require.Equal(t, c.want, keys)
				if c.says != "" {
					require.ErrorContains(t, err, c.says)
					return
				}
				require.NoError(t, err)
				require.EqualValues(t, len(c.pages), served.Load(), "one request for each page")
			})
		}
	})
}

func TestAListingFollowsTheServicesPagesAndRetriesACutOne(t *testing.T) {
	throughProxy(t, func(t *testing.T, p *rig.Proxy) {
		want := []string{"a", "b", "c", "d", "e"}
		for _, key := range want {
			p.Plant(t, "_control/"+key, "")
		}
		var requests atomic.Int64
		p.Script(func(x *rig.Exchange) {
			query := x.Request.URL.Query()
			query.Set("max-keys", "2")
			query.Set("maxResults", "2")
			x.Request.URL.RawQuery = query.Encode()
			if requests.Add(1) == 2 {
				x.Cut()
			}
		})
		keys, err := p.Open(t).Root().List(t.Context(), "")
		require.NoError(t, err)
		require.Equal(t, want, keys)
		require.EqualValues(t, 4, requests.Load())
	})
}

func TestFolderPlaceholdersAreNotRecordsButAnEmptyRecordIs(t *testing.T) {
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		for _, key := range []string{"_control/", "_control/writer/", "_control/writer/empty"} {
			site.Plant(t, key, "")
		}
		root := site.Open(t).Root()
		keys, err := root.List(t.Context(), "")
		require.NoError(t, err)
		require.Equal(t, []string{"writer/empty"}, keys)
		requireRecord(t, root, "writer/empty", "")
	})
}

func TestAwkwardKeysSurviveARoundTrip(t *testing.T) {
	keys := []string{"a b", "a+b", "a%2Fb", "a/b", "a?b=c", "a#b", "a&b", "<a>", "café", "cafe\u0301", "100%", " edges ", "...", "日本/語"}
	rig.Each(t, func(t *testing.T, site *rig.Site) {
		root := site.Open(t).Root()
		for _, key := range keys {
			require.NoError(t, root.Put(t.Context(), key, []byte(key)))
		}
		const foreign = "foreign\bkey"
		site.Plant(t, "_control/"+foreign, "")
		listed, err := root.List(t.Context(), "")
		require.NoError(t, err)
		require.Equal(t, slices.Sorted(slices.Values(append(slices.Clone(keys), foreign))), listed)

		for _, key := range keys {
			requireRecord(t, root, key, key)
			listed, err = root.List(t.Context(), key)
			require.NoError(t, err)
			require.Equal(t, []string{key}, listed)
			require.NoError(t, root.Delete(t.Context(), key))
		}
		require.Equal(t, []string{"_control/" + foreign}, site.Keys(t))
	})
}
