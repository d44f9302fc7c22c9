package anystore

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const forms = "write s3://bucket/prefix, gs://bucket/prefix, or a directory as /dir or ./dir"

// known holds each scheme's parameters.
var known = map[string][]string{
	"s3":   {"region", "endpoint", "forcePathStyle", "sse", "kmsKeyId"},
	"gs":   {"endpoint"},
	"file": {},
}

type address struct {
	scheme     string // a key of known
	bucket     string
	path       string
	parameters map[string]string
	pathStyle  bool
}

// parse never echoes a whole URL or an unknown parameter's value, since people
// put secrets there.
func parse(given string) (address, error) {
	given = strings.TrimSpace(given)
	if given == "" {
		return address{}, errors.New("the datastore is empty: " + forms)
	}
	if isPath(given) {
		return address{scheme: "file", path: given}, nil
	}
	scheme, rest, ok := strings.Cut(given, "://")
	if !ok || strings.ContainsAny(scheme, "/?@") {
		if strings.ContainsAny(given, "?@") {
			return address{}, errors.New("the datastore is neither a URL nor plainly a path: " + forms)
		}
		return address{}, fmt.Errorf("the datastore %q is neither a URL nor plainly a path: %s", given, forms)
	}
	a := address{scheme: strings.ToLower(scheme)}
	if a.scheme == "gcs" {
		a.scheme = "gs"
	}
	if _, ok := known[a.scheme]; !ok {
		return address{}, fmt.Errorf("the datastore's scheme %q is unknown: %s", scheme, forms)
	}
	if strings.Contains(rest, "#") {
		return address{}, errors.New("the datastore's URL holds a #: write it as %23")
	}
	place, query, _ := strings.Cut(rest, "?")
	for _, name := range known[a.scheme] {
		// Read as part of the prefix, an endpoint would leave the public cloud in its place.
		if strings.Contains(strings.ToLower(place), "&"+strings.ToLower(name)+"=") {
			return address{}, fmt.Errorf("the datastore's parameters must start with a ?, but %q follows a &", name)
		}
	}
	if err := a.setPlace(place); err != nil {
		return address{}, err
	}
	return a, a.setParameters(query)
}

func isPath(s string) bool {
	slashed := filepath.ToSlash(s) + "/"
	return filepath.IsAbs(s) || strings.HasPrefix(slashed, "./") || strings.HasPrefix(slashed, "../")
}

func (a *address) setPlace(place string) (err error) {
	bucket, path, _ := strings.Cut(place, "/")
	if strings.Contains(bucket, "@") || (strings.Contains(bucket, ":") && strings.Contains(path, "@")) {
		return errors.New("the datastore's URL must not hold credentials: they come from the cloud's default chain")
	}
	if a.path, err = url.PathUnescape(path); err != nil {
		return fmt.Errorf("the datastore's path: %w (write a %% as %%25)", err)
	}
	if a.scheme != "file" {
		a.bucket = bucket
		return nil
	}
	if (bucket != "" && bucket != "localhost") || a.path == "" {
		return errors.New("a file URL needs three slashes and a whole path, as in file:///var/datastore")
	}
	if filepath.VolumeName(a.path) == "" { // file:///C:/dir has no root slash on Windows
		a.path = "/" + a.path
	}
	return nil
}

func (a *address) setParameters(query string) error {
	values, err := url.ParseQuery(query)
	if err != nil {
		return errors.New("the datastore's parameters are malformed: write ?name=value&name=value, with percent-escapes")
	}
	names := known[a.scheme]
	a.parameters = map[string]string{}
	for given, list := range values {
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, strings.TrimSpace(given)) })
		if i < 0 {
			return fmt.Errorf("the datastore's parameter %q is unknown: %s:// takes %q", given, a.scheme, names)
		}
		if _, twice := a.parameters[names[i]]; twice || len(list) > 1 {
			return fmt.Errorf("the datastore's parameter %q is given twice", names[i])
		}
		a.parameters[names[i]] = strings.TrimSpace(list[0])
	}

	endpoint, given := a.parameters["endpoint"]
	if given && endpoint == "" { // most likely an unset variable, which must not mean the public cloud
		return errors.New(`the datastore's parameter "endpoint" is empty: give a URL, or leave it out`)
	}
	a.pathStyle = given
	if style := a.parameters["forcePathStyle"]; style != "" {
		if a.pathStyle, err = strconv.ParseBool(style); err != nil {
			return fmt.Errorf("the datastore's parameter forcePathStyle is %q: write true or false", style)
		}
	}
	return nil
}
