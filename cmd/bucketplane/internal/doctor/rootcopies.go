package doctor

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/index"
	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/text"
)

// rootCopies finds the files that swamp would revert. While a namespace's legacy index is
// its truth, swamp's push copies some of the root's folders over the namespace's.
func (s *survey) rootCopies(ctx context.Context) Finding {
	if s.folders == nil {
		return skipped("the namespaces cannot be listed")
	}
	var atRisk []string
	for _, f := range s.folders[1:] {
		if !f.Legacy {
			continue
		}
		found, err := s.alsoAtRoot(ctx, layout.Base(f.Name))
		if err != nil {
			return trouble(Warning, "files that swamp would revert cannot be looked for", err)
		}
		atRisk = append(atRisk, found...)
	}
	if len(atRisk) == 0 {
		return ok("none")
	}
	return Finding{Result: Warning,
		Detail: "swamp's next push would put the root's copy from before the upgrade over " + text.Some(atRisk),
		Next:   "If swamp shares this datastore, delete the root's copies of these paths, unless something else reads them."}
}

// alsoAtRoot returns the keys of a namespace's objects that swamp's move would overwrite.
func (s *survey) alsoAtRoot(ctx context.Context, base string) (keys []string, err error) {
	objects := s.datastore.Objects()
	if sharded, err := isSharded(ctx, objects, base); err != nil || sharded {
		return nil, err
	}
	for _, f := range s.folders[1:] {
		if !slices.Contains(index.MovedFolders, f.Name) {
			continue
		}
		own, err := objects.List(ctx, base+f.Name+"/")
		if err != nil {
			return nil, err
		}
		if len(own) == 0 {
			continue
		}
		old, err := objects.List(ctx, f.Name+"/")
		if err != nil {
			return nil, err
		}
		atRoot := make(map[string]bool, len(old))
		for _, object := range old {
			atRoot[base+object.Key] = true
		}
		for _, object := range own {
			if atRoot[object.Key] {
				keys = append(keys, object.Key)
			}
		}
	}
	return keys, nil
}

func isSharded(ctx context.Context, objects *controlplane.Objects, base string) (bool, error) {
	body, _, err := objects.Open(ctx, base+layout.Meta)
	if errors.Is(err, controlplane.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, index.MaxSize))
	meta, _ := index.ParseMeta(data) // a damaged one is no sharded index
	return meta.Version == index.Sharded, err
}
