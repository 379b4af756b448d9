package store

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cockroachdb/pebble"

	"github.com/minion-appliance/minion/internal/expect"
)

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "store")
	s, err := Open(t.Context(), dir)
	expect.NoError(t, err)
	expect.NoError(t, s.db.Set(formatKey, []byte("2"), pebble.Sync))
	expect.NoError(t, s.Close())
	contents := func() map[string]string {
		files := map[string]string{}
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			data, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
			files[entry.Name()] = string(data)
		}
		return files
	}
	before := contents()

	_, err = Open(t.Context(), dir)

	expect.Error(t, err, "format 2", "newer minion")
	expect.Equal(t, "the files", contents(), before)
}

func TestSecondOpenerWaits(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "store")
	s, err := Open(t.Context(), dir)
	expect.NoError(t, err)
	defer s.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = Open(ctx, dir)
	expect.Error(t, err, "wait for the store")
}

func TestScansKeepToTheirJob(t *testing.T) {
	s, err := Open(t.Context(), filepath.Join(t.TempDir(), "store"))
	expect.NoError(t, err)
	defer s.Close()
	for _, job := range []uint64{254, 255, 256} { // a prefix that ends in 0xff has no plain successor
		for seq := range 2 {
			expect.NoError(t, s.Append(Entry{Job: job, Seq: seq, Event: []byte{byte(job)}, Open: job != 254, Line: Line{seq, []byte("x")}}))
		}
	}
	events, _ := s.Events(255)
	lines, _ := s.LineCount(255)
	open, _ := s.OpenJobs()
	expect.Equal(t, "job 255", []any{events, lines, open}, []any{[][]byte{{255}, {255}}, 2, []uint64{255, 256}})
}
