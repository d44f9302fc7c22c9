package doctor_test

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/cmd/bucketplane/internal/doctor"
	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

const warning, failed, skipped = doctor.Warning, doctor.Failed, doctor.Skipped

func when(op rig.Op, condition driver.ConditionKind, fault func(*rig.Exchange)) func(*rig.Exchange) {
	return func(x *rig.Exchange) {
		if x.Op == op && x.Condition == condition {
			fault(x)
		}
	}
}

func notImplemented(x *rig.Exchange) { x.Fail(http.StatusNotImplemented, "NotImplemented", "no") }
func refuse(x *rig.Exchange)         { x.Fail(http.StatusPreconditionFailed, "PreconditionFailed", "no") }

func TestAFaultyServiceFailsOnlyIfTheLeaseNeedsWhatItLacks(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	ignore := (*rig.Exchange).IgnoreCondition
	tests := map[string]struct {
		script func(*rig.Exchange)
		check  string
		result doctor.Result
		says   string
	}{
		"create-only is ignored":   {when(rig.Write, driver.IfAbsent, ignore), "create-only", failed, "ignores create-only"},
		"create-only is not there": {when(rig.Write, driver.IfAbsent, notImplemented), "create-only", failed, "has no create-only"},
		"every create is refused":  {when(rig.Write, driver.IfAbsent, refuse), "create-only", failed, "0 of 3"},
		"create-only does not hold in a race": {func(x *rig.Exchange) {
			if x.Is(rig.Write, "race") {
				x.IgnoreCondition()
			}
		}, "create-only", failed, "3 of 3"},
		"a swap's condition is ignored":   {when(rig.Write, driver.IfVersion, ignore), "swap", warning, "ignores"},
		"every swap is refused":           {when(rig.Write, driver.IfVersion, refuse), "swap", warning, "every swap"},
		"a delete's condition is ignored": {when(rig.Delete, driver.IfVersion, ignore), "conditional-delete", warning, "ignores"},
		"conditional delete is not there": {when(rig.Delete, driver.IfVersion, notImplemented), "conditional-delete", warning, "refused"},
		"listings lag": {func(x *rig.Exchange) {
			if x.Is(rig.List, "doctor-") {
				x.Request.URL.RawQuery = strings.Replace(x.Request.URL.RawQuery, "doctor-", "nothing-", 1)
			}
		}, "list", failed, "does not show"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
				t.Parallel()
				proxy := site.Proxy(t)
				proxy.Script(test.script)

				r := examine(t, proxy.Open(t))
				assert.Equal(t, on(site, results{test.check: test.result}), r.notOK)
				assert.Contains(t, r.findings[test.check].Detail, test.says)
				assert.Equal(t, test.result != failed, r.safe)
				assert.Empty(t, site.Keys(t))
			})
		})
	}
}

func TestACacheThatServesOldBytesIsUnsafe(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		t.Parallel()
		proxy := site.Proxy(t)
		var cache sync.Map
		proxy.Script(when(rig.Read, driver.Always, func(x *rig.Exchange) {
			reply, _ := cache.LoadOrStore(x.Key, x.Forward())
			x.Send(reply.(*rig.Reply))
		}))
		assert.Equal(t, on(site, results{"overwrite": failed, "clock": warning}), examine(t, proxy.Open(t)).notOK)
	})
}

func TestEachMissingPermissionIsNamed(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	tests := map[string]struct {
		denied  []rig.Op
		s3, gcs string
		result  doctor.Result
	}{
		"read":   {[]rig.Op{rig.Read, rig.Stat}, "s3:GetObject", "storage.objects.get", failed},
		"write":  {[]rig.Op{rig.Write}, "s3:PutObject", "storage.objects.create", failed},
		"list":   {[]rig.Op{rig.List}, "s3:ListBucket", "storage.objects.list", failed},
		"delete": {[]rig.Op{rig.Delete}, "s3:DeleteObject", "storage.objects.delete", warning},
	}
	for check, test := range tests {
		t.Run(check, func(t *testing.T) {
			t.Parallel()
			rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
				t.Parallel()
				proxy := site.Proxy(t)
				proxy.Script(func(x *rig.Exchange) {
					if slices.Contains(test.denied, x.Op) {
						x.Deny()
					}
				})

				r := examine(t, proxy.Open(t))
				assert.Equal(t, test.result, r.findings[check].Result)
				assert.Contains(t, r.findings[check].Next, map[rig.Kind]string{rig.S3: test.s3, rig.GCS: test.gcs}[site.Kind])
				assert.Equal(t, test.result != failed, r.safe)
				for other := range tests {
					assert.Equal(t, other == check, r.findings[other].Result != doctor.OK, other)
				}
				left := site.Keys(t)
				assert.Equal(t, check == "delete", len(left) > 0)
				for _, key := range left {
					assert.Contains(t, r.findings["delete"].Next, strings.TrimPrefix(key, "_control/"))
				}
			})
		})
	}
}

func TestCredentialsThatCanCreateAndNotReplaceCannotRenew(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	site := rig.New(t, rig.GCS)
	proxy := site.Proxy(t)
	var written sync.Map
	proxy.Script(when(rig.Write, driver.Always, func(x *rig.Exchange) {
		if _, again := written.LoadOrStore(x.Key, true); again {
			x.Deny()
		}
	}))

	r := examine(t, proxy.Open(t))
	assert.Equal(t, results{"overwrite": failed, "swap": skipped, "conditional-delete": skipped}, r.notOK)
	assert.Contains(t, r.findings["overwrite"].Next, "storage.objects.delete")
}

func TestThrottlingAndLostRepliesAreNotFindings(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	tests := map[string]func() func(*rig.Exchange){
		"one write a second for each key": func() func(*rig.Exchange) {
			var mu sync.Mutex
			last := map[string]time.Time{}
			return func(x *rig.Exchange) {
				mu.Lock()
				defer mu.Unlock()
				if x.Op == rig.Write && time.Since(last[x.Key]) < time.Second {
					x.Fail(http.StatusTooManyRequests, "TooManyRequests", "slow down")
				} else if x.Op == rig.Write && x.Forward().Status == http.StatusOK {
					last[x.Key] = time.Now()
				}
			}
		},
		"409 for the first try at each key": func() func(*rig.Exchange) {
			var seen sync.Map
			return when(rig.Write, driver.IfAbsent, func(x *rig.Exchange) {
				if _, again := seen.LoadOrStore(x.Key, true); !again {
					x.Fail(http.StatusConflict, "ConditionalRequestConflict", "try again")
				}
			})
		},
		"each conditional write that is stored loses its reply": func() func(*rig.Exchange) {
			return func(x *rig.Exchange) {
				if x.Op == rig.Write && x.Condition != driver.Always && x.Forward().Status == http.StatusOK {
					x.Drop()
				}
			}
		},
	}
	for name, script := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
				t.Parallel()
				proxy := site.Proxy(t)
				proxy.Script(script())
				assert.Equal(t, on(site, nil), examine(t, proxy.Open(t)).notOK)
				assert.Empty(t, site.Keys(t))
			})
		})
	}
}

func TestAWrongEndpointIsOneFinding(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		t.Parallel()
		proxy := site.Proxy(t)
		proxy.Script(func(x *rig.Exchange) { x.WebPage(http.StatusNotFound) })

		r := examine(t, proxy.Open(t))
		require.Equal(t, failed, r.notOK["write"])
		assert.Contains(t, r.findings["write"].Next, "endpoint")
		for check, f := range r.findings {
			assert.Equal(t, check != "write", f.Result == skipped, check)
		}
	})
}
