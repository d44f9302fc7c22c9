package controlplane

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/bucketplane/bucketplane/controlplane/driver"
	"github.com/bucketplane/bucketplane/internal/failure"
)

// list returns every page of the listing of base+prefix as one, with names
// relative to base: sorted, once each, and without folder placeholders.
func (c *client) list(ctx context.Context, base, prefix string, byFolder bool) (driver.Page, error) {
	var all driver.Page
	o := driver.ListOptions{Prefix: base + prefix, ByFolder: byFolder}
	for page, err := range c.pages(ctx, o) {
		if err != nil {
			return driver.Page{}, err
		}
		all.Objects = slices.Grow(all.Objects, len(page.Objects))
		for _, object := range page.Objects {
			if strings.HasPrefix(object.Key, o.Prefix) && !strings.HasSuffix(object.Key, "/") {
				if object.Version == "" {
					return driver.Page{}, errNoVersion
				}
				all.Objects = append(all.Objects, driver.Attrs{Key: object.Key[len(base):], Size: object.Size, Version: object.Version})
			}
		}
		for _, folder := range page.Folders {
			if strings.HasPrefix(folder, o.Prefix) {
				all.Folders = append(all.Folders, folder[len(base):])
			}
		}
	}

	slices.SortFunc(all.Objects, func(a, b driver.Attrs) int { return strings.Compare(a.Key, b.Key) })
	all.Objects = slices.CompactFunc(all.Objects, func(a, b driver.Attrs) bool { return a.Key == b.Key })
	slices.Sort(all.Folders)
	all.Folders = slices.Compact(all.Folders)
	return all, nil
}

// pages yields the pages of a listing as the driver gives them. A failure is the last.
func (c *client) pages(ctx context.Context, o driver.ListOptions) iter.Seq2[driver.Page, error] {
	return func(yield func(driver.Page, error) bool) {
		for tokens := map[string]bool{}; ; {
			var page driver.Page
			_, err := c.retry(ctx, request{op: "list", key: o.Prefix, send: func(a *attempt) (err error) {
				page, err = c.listPage(a.ctx, o)
				return err
			}})
			if err == nil && tokens[page.Next] {
				err = &driver.Error{Outcome: driver.Refused, Message: "the service repeated a page token, so the listing would never end"}
			}
			if !yield(page, err) || err != nil || page.Next == "" {
				return
			}
			tokens[page.Next] = true
			o.Token = page.Next
		}
	}
}

func (c *client) listPage(ctx context.Context, o driver.ListOptions) (driver.Page, error) {
	page, err := c.bucket.List(ctx, o)
	if errors.Is(err, ErrNotFound) {
		err = noBucket(err)
	}
	return page, err
}

// noBucket rewrites a 404 for a request that needs no object to exist.
func noBucket(notFound error) error {
	missing := &driver.Error{
		Outcome:  driver.Refused,
		Sentinel: ErrBucketNotFound,
		Message:  "the answer was a bare 404",
		Hint:     "Check the bucket's name, and that the endpoint is an object store.",
	}
	if cause := failure.Classify(notFound).Err; !errors.Is(cause, ErrNotFound) {
		missing.Err = cause
	}
	return missing
}
