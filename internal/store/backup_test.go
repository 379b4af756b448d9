package store

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/vfs"

	"github.com/minion-appliance/minion/internal/expect"
)

func TestDamagedBackupIsRefusedAndReplacesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "store")
	s, err := Open(t.Context(), dir)
	expect.NoError(t, err)
	var backup, newer bytes.Buffer
	expect.NoError(t, errors.Join(s.Backup(&backup), s.Append(Entry{Job: 1, Open: true}), s.Close()))
	whole := backup.Bytes()
	flipped := bytes.Clone(whole)
	flipped[len(flipped)-6]++
	zipped := gzip.NewWriter(&newer)
	fmt.Fprintln(zipped, backupMagic, Format+1, "2026-01-01T00:00:00Z")
	expect.NoError(t, zipped.Close())
	restore := func(data []byte) (string, error) {
		return Restore(t.Context(), bytes.NewReader(data), dir, func(_, _ *Store, _ time.Time) error { return nil })
	}
	openJobs := func(dir string) int {
		s, err := OpenOn(vfs.Default, dir)
		expect.NoError(t, err)
		defer s.Close()
		open, _ := s.OpenJobs()
		return len(open)
	}

	for want, data := range map[string][]byte{"not a file that": []byte("text"), "unexpected EOF": whole[:len(whole)-1], "checksum": flipped, "newer minion": newer.Bytes()} {
		_, err := restore(data)
		expect.Error(t, err, want)
		expect.Equal(t, "jobs after "+want, openJobs(dir), 1)
	}

	old, err := restore(whole)
	expect.NoError(t, err)
	expect.Equal(t, "jobs in the restored store and in the old", [2]int{openJobs(dir), openJobs(old)}, [2]int{0, 1})
	expect.NoError(t, errors.Join(os.RemoveAll(dir), os.Rename(old, dir+restoredSuffix)))
	expect.Equal(t, "jobs after a crash between the renames", openJobs(dir), 1)
}
