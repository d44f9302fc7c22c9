package anystore

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// badURLs maps each to what its error must say.
var badURLs = map[string]string{
	" ":                                  "is empty",
	"acme/prod":                          `"acme/prod" is neither a URL nor plainly a path`,
	"s3:/acme":                           "neither a URL",
	"key:hunter2@acme":                   "neither a URL",
	"azure://acme":                       `scheme "azure" is unknown`,
	"s3://acme?regoin=hunter2":           `parameter "regoin" is unknown`,
	"gs://acme?region=x":                 `parameter "region" is unknown`,
	"s3://acme?region=a&Region=b":        "given twice",
	"s3://acme?endpoint=":                `"endpoint" is empty`,
	"s3://acme?forcePathStyle=maybe":     "write true or false",
	"s3://acme?region=a;secret=hunter2":  "malformed",
	"s3://key:hunter2@acme/p":            "must not hold credentials",
	"s3://key:hunter2/more@acme/p":       "must not hold credentials",
	"s3://acme/p#hunter2":                "%23",
	"s3://acme/100%":                     "%25",
	"file://relative/dir":                "three slashes",
	"file://":                            "three slashes",
	"s3://acme/prod&endpoint=http://own": "start with a ?",
}

func TestABadURLIsNamedWithoutItsSecrets(t *testing.T) {
	for given, says := range badURLs {
		_, err := parse(given)
		require.ErrorContains(t, err, says, given)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAnEndpointImpliesPathStyleUnlessTheURLSaysOtherwise(t *testing.T) {
	for query, want := range map[string]bool{
		"": false, "endpoint=http://e": true, "endpoint=http://e&forcePathStyle=false": false,
		"forcePathStyle=true": true, "endpoint=http://e&forcePathStyle=": true,
	} {
		a, err := parse("s3://acme/prod?" + query)
		require.NoError(t, err)
		require.Equal(t, want, a.pathStyle, query)
	}
}

// FuzzURL only parses, so that no input is ever opened.
func FuzzURL(f *testing.F) {
	for given := range badURLs {
		f.Add(given)
	}
	for _, given := range []string{"s3://b/p?region=r&endpoint=http://e&forcePathStyle=false", "GCS://b/a%20b/", "file:///dir", "./dir", "/dir?x", "s3://b/r&d"} {
		f.Add(given)
	}
	f.Fuzz(func(t *testing.T, given string) {
		a, err := parse(given)
		if err != nil {
			require.NotContains(t, err.Error(), "\n", "input must not forge a line")
			return
		}
		require.Contains(t, known, a.scheme)
		if a.scheme == "file" {
			require.True(t, isPath(a.path), "%q is not plainly a path", a.path)
			require.Empty(t, a.parameters)
			return
		}
		require.False(t, strings.ContainsAny(a.bucket, "/?#@"), a.bucket)
		query := url.Values{}
		for name, value := range a.parameters {
			require.Contains(t, known[a.scheme], name)
			require.True(t, name != "endpoint" || value != "", "an empty endpoint would mean the public cloud")
			query.Set(name, value)
		}
		again, err := parse(a.scheme + "://" + a.bucket + "/" + strings.ReplaceAll(url.QueryEscape(a.path), "+", "%20") + "?" + query.Encode())
		require.NoError(t, err)
		require.Equal(t, a, again, "the canonical spelling means the same")
	})
}
