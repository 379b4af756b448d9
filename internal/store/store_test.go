package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cockroachdb/pebble"
	"github.com/cockroachdb/pebble/vfs"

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

func TestDamageInTheLogIsNotTakenForATornTail(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "store")
	s, err := Open(t.Context(), dir)
	expect.NoError(t, err)
	for seq := range 10 {
		expect.NoError(t, s.Append(Entry{Job: 1, Seq: seq, Event: []byte(fmt.Sprint("event ", seq)), Open: true}))
	}
	expect.NoError(t, s.Close())
	logs, _ := filepath.Glob(filepath.Join(dir, "*.log"))
	for _, log := range logs {
		data, err := os.ReadFile(log)
		expect.NoError(t, errors.Join(err, os.WriteFile(log, bytes.Replace(data, []byte("event 3"), []byte("event X"), 1), 0o600)))
	}

	for range 2 { // the first try must not hide it
		_, err = Open(t.Context(), dir)
		expect.Error(t, err, "the last 7 events are lost", markFile)
	}

	expect.NoError(t, os.Remove(filepath.Join(dir, markFile)))
	s, err = Open(t.Context(), dir)
	expect.NoError(t, err)
	expect.NoError(t, s.Close())
}

func TestUsageCrossesBatchesAndStopsAtAnError(t *testing.T) {
	s, err := OpenOn(vfs.NewMem(), "/store")
	expect.NoError(t, err)
	defer s.Close()
	rows := make([]UsageRow, 5000)
	for i := range rows {
		rows[i] = UsageRow{Started: time.Unix(int64(i), 0).UTC(), Job: uint64(i), Model: fmt.Sprint("m", i)}
	}
	expect.NoError(t, s.Append(Entry{Usage: rows}))
	var got []UsageRow
	expect.NoError(t, s.Usage(rows[7].Started, rows[4103].Started, func(row *UsageRow) error { got = append(got, *row); return nil }))
	expect.Equal(t, "rows", got, rows[7:4103])
	visits := 0
	expect.Error(t, s.Usage(time.Time{}, time.Time{}, func(*UsageRow) error { visits++; return io.EOF }), "EOF")
	expect.Equal(t, "visits", visits, 1)
}
