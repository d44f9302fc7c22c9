package anystore_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/anystore"
	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func records(t *testing.T, url string) []string {
	t.Helper()
	d, err := anystore.Open(t.Context(), url, controlplane.Options{})
	require.NoError(t, err, url)
	defer d.Close()
	keys, err := d.Root().List(t.Context(), "")
	require.NoError(t, err, url)
	return keys
}

func TestEverySpellingOfAPrefixIsTheSameDatastore(t *testing.T) {
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		for _, prefix := range []string{"", "p", "p2"} {
			site.Prefix = prefix
			d := site.Open(t)
			require.NoError(t, d.Root().Put(t.Context(), "in-"+prefix, nil))
			_, err := d.Objects().Put(t.Context(), "file-"+prefix, rig.Body(""), nil)
			require.NoError(t, err)
		}
		for spelling, prefix := range map[string]string{"": "", "/": "", "p": "p", "p/": "p", "/p": "p", "%70": "p"} {
			site.Prefix = spelling
			require.Equal(t, []string{"in-" + prefix}, records(t, site.URL()), spelling)
		}
		site.Prefix = "p"
		files, err := site.Open(t).Objects().List(t.Context(), "")
		require.NoError(t, err)
		require.Len(t, files, 1, "the neighbour p2 shows")

		for _, site.Prefix = range []string{"p//q", "../p", "p/./q", "p%00"} {
			_, err := anystore.Open(t.Context(), site.URL(), controlplane.Options{})
			require.ErrorIs(t, err, controlplane.ErrInvalidKey, site.Prefix)
		}
	})
}

func TestAnEndpointWithoutASchemeIsRefusedShowingTheRightForm(t *testing.T) {
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		site.Endpoint = strings.Replace(site.Endpoint, "http://127.0.0.1", "localhost", 1)
		_, err := anystore.Open(t.Context(), site.URL(), controlplane.Options{})
		require.ErrorContains(t, err, `write "http://`+site.Endpoint+`"`)
	})
}

func TestAURLWhoseMeaningIsPlainIsAccepted(t *testing.T) {
	rig.EachCloud(t, func(t *testing.T, site *rig.Site) {
		site.Plant(t, "_control/k", "")
		spellings := strings.NewReplacer("s3:", "S3:", "gs:", "gcs:", "endpoint=", "Endpoint= ")
		for _, url := range []string{" " + site.URL() + "\n", spellings.Replace(site.URL()), site.URL() + "/"} {
			require.Equal(t, []string{"k"}, records(t, url))
		}
	})
}

func TestS3ParametersReachTheRequest(t *testing.T) {
	p := rig.New(t, rig.S3).Proxy(t)
	headers := make(chan string, 1)
	p.Script(func(x *rig.Exchange) {
		h := x.Request.Header
		headers <- h.Get("Authorization") + " " + h.Get("X-Amz-Server-Side-Encryption") + " " + h.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id")
		x.Deny()
	})
	d, err := anystore.Open(t.Context(), p.URL()+"&region=eu-west-2&sse=aws:kms:dsse&kmsKeyId=alias/k", controlplane.Options{})
	require.NoError(t, err)
	defer d.Close()
	require.ErrorIs(t, d.Root().Put(t.Context(), "k", nil), controlplane.ErrAccessDenied)
	require.Regexp(t, `/eu-west-2/s3/.* aws:kms:dsse alias/k$`, <-headers)
}

func TestEverySpellingOfADirectoryIsTheSameDatastore(t *testing.T) {
	site := rig.New(t, rig.Directory)
	site.Plant(t, "_control/k", "")
	dir := site.URL()
	t.Chdir(dir)
	for _, url := range []string{dir + "/", "file://" + dir, "file://localhost" + dir, ".", "./", "../" + filepath.Base(dir)} {
		require.Equal(t, []string{"k"}, records(t, url))
	}
}

func TestAProgramLinksOnlyTheSDKThatItAsksFor(t *testing.T) {
	const aws, google = "github.com/aws/", "cloud.google.com/"
	for name, foreign := range map[string][]string{
		"s3store": {google}, "gcsstore": {aws}, "localstore": {aws, google}, "migrate": {aws, google},
	} {
		list := exec.Command("go", "list", "-deps", "./"+name)
		list.Dir = rig.Root()
		linked, err := list.Output()
		require.NoError(t, err)
		for _, sdk := range foreign {
			require.NotContains(t, string(linked), sdk, name)
		}
	}
}
