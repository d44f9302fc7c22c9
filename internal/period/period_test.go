package period_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/internal/period"
)

func TestAPeriodsNameAndEndFollowTheZonesWallClock(t *testing.T) {
	const day = 24 * time.Hour
	tests := map[string]struct {
		moment, zone string
		every        time.Duration
		name         string
		left         time.Duration
	}{
		"a day in UTC":                      {"2026-12-29T23:00:00-05:00", "UTC", day, "2026-12-30T00:00:00Z/24h0m0s", 20 * time.Hour},
		"a day of 23 hours":                 {"2027-03-28T00:00:00Z", "Europe/London", day, "2027-03-28T00:00:00Z/24h0m0s", 23 * time.Hour},
		"a day of 25 hours":                 {"2027-10-31T00:00:00+01:00", "Europe/London", day, "2027-10-31T00:00:00Z/24h0m0s", 25 * time.Hour},
		"the day before a missing midnight": {"2027-09-04T23:30:00-04:00", "America/Santiago", day, "2027-09-04T00:00:00Z/24h0m0s", 30 * time.Minute},
		"a week starts on Monday":           {"2027-01-03T23:00:00+09:00", "Asia/Tokyo", 7 * day, "2026-12-28T00:00:00Z/168h0m0s", time.Hour},
		"six hours at an odd offset":        {"2027-01-01T06:00:00+05:45", "Asia/Kathmandu", 6 * time.Hour, "2027-01-01T06:00:00Z/6h0m0s", 6 * time.Hour},
		"an hour ignores the zone":          {"2027-10-31T01:30:00+01:00", "Europe/London", time.Hour, "2027-10-31T00:00:00Z/1h0m0s", 30 * time.Minute},
		"parts of a second":                 {"2027-01-01T00:00:02Z", "UTC", 1500 * time.Millisecond, "2027-01-01T00:00:01.5Z/1.5s", time.Second},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			moment, err := time.Parse(time.RFC3339, test.moment)
			require.NoError(t, err)
			zone, err := time.LoadLocation(test.zone)
			require.NoError(t, err)

			p := period.Of(moment, test.every, zone)
			assert.Equal(t, test.name, p.Name())
			assert.Equal(t, test.left, p.Limit(1000*time.Hour), "the wait must end with the period")
			assert.Equal(t, test.left/2, p.Limit(test.left/2))
			assert.True(t, p.Follows(moment.Add(-2*test.every)))
			assert.False(t, p.Follows(moment))
			assert.False(t, p.Follows(moment.Add(2*test.every)))
		})
	}
}
