package localstore

import (
	"errors"
	"maps"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bucketplane/bucketplane/controlplane"
	"github.com/bucketplane/bucketplane/internal/testonly/memdisk"
)

func storeOn(t *testing.T, d *memdisk.Disk) *controlplane.Store {
	datastore, err := openOn(d, Config{Dir: "/srv/datastore", Options: controlplane.Options{Attempts: 1}})
	require.NoError(t, err)
	return datastore.Root()
}

func records(t *testing.T, s *controlplane.Store) map[string]string {
	keys, err := s.List(t.Context(), "")
	require.NoError(t, err)
	found := map[string]string{}
	for _, key := range keys {
		data, err := s.Get(t.Context(), key)
		require.NoError(t, err)
		found[key] = string(data)
	}
	return found
}

func TestAPowerCutKeepsEveryAcknowledgedChangeAndTearsNone(t *testing.T) {
	memdisk.AtEveryPowerCut(t, func(t *testing.T, cut func(*memdisk.Disk, func()) bool) {
		d := memdisk.New()
		s := storeOn(t, d)
		acknowledged, attempted := map[string]string{}, map[string]string{}
		cut(d, func() {
			for _, change := range [][2]string{{"a", "1"}, {"deep/b", "2"}, {"a", "3"}, {"deep/b", ""}} {
				var err error
				if key, data := change[0], change[1]; data == "" {
					delete(attempted, key)
					err = s.Delete(t.Context(), key)
				} else {
					attempted[key] = data
					err = s.Put(t.Context(), key, []byte(data))
				}
				if err != nil {
					return
				}
				acknowledged = maps.Clone(attempted)
			}
		})

		s = storeOn(t, d)
		found := records(t, s)
		require.True(t, maps.Equal(found, acknowledged) || maps.Equal(found, attempted), "it holds %v, and %v was acknowledged", found, acknowledged)
		require.NoError(t, s.Put(t.Context(), "later", []byte("4")))
	})
}

func TestAWriteThatDoesNotFitTheDiskChangesNothingAndLeavesNothing(t *testing.T) {
	d := memdisk.New()
	s := storeOn(t, d)
	require.NoError(t, s.Put(t.Context(), "a", []byte("1")))
	used := d.Used()
	d.Capacity = used + 1000

	err := s.Put(t.Context(), "a", make([]byte, 2000))
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.False(t, errors.Is(err, controlplane.ErrOutcomeUnknown))
	require.Equal(t, map[string]string{"a": "1"}, records(t, s))
	require.Equal(t, used, d.Used())
}

func TestKeysStayApartOnADiskThatFoldsNames(t *testing.T) {
	d := memdisk.New()
	d.Fold = func(name string) string { return strings.TrimRight(strings.ToLower(name), ". ") }
	s := storeOn(t, d)
	want := map[string]string{"job": "1", "Job": "2", "job.": "3", "Docs/a": "4", "docs/a": "5"}
	for key, data := range want {
		require.NoError(t, s.Put(t.Context(), key, []byte(data)))
	}
	require.Equal(t, want, records(t, s))
}
