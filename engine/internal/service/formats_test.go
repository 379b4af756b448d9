package service

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/engine/internal/control"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/roster"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/store"
)

// holds reports whether all of an older document is in a newer one, which may have more.
func holds(newer, older gjson.Result) bool {
	if !older.IsObject() && !older.IsArray() {
		return newer.Type == older.Type && newer.String() == older.String()
	}
	whole := !older.IsArray() || len(older.Array()) == len(newer.Array())
	older.ForEach(func(key, value gjson.Result) bool {
		whole = whole && holds(newer.Get(gjson.Escape(key.String())), value)
		return whole
	})
	return whole
}

func expectHolds[T any](t *testing.T, what string, now T, stored []byte) {
	t.Helper()
	encoded, err := json.Marshal(now)
	expect.NoError(t, err)
	if !holds(gjson.ParseBytes(encoded), gjson.ParseBytes(stored)) {
		t.Errorf("%s has lost or changed something:\n was %s\n  is %s", what, stored, encoded)
	}
}

// The files in testdata/format-1 are what users may have. They are never written again.
func TestStoreOfFormat1OpensWhole(t *testing.T) {
	for name, put := range map[string]func(dir string) error{
		"the store": func(dir string) error { return os.CopyFS(dir, os.DirFS("testdata/format-1/store")) },
		"its backup": func(dir string) error {
			backup, err := os.ReadFile("testdata/format-1/backup")
			expect.NoError(t, err)
			_, err = store.Restore(t.Context(), bytes.NewReader(backup), dir, func(_, _ *store.Store, _ time.Time) error { return nil })
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "store")
			expect.NoError(t, put(dir))
			want, err := os.ReadFile("testdata/format-1/contents.json")
			expect.NoError(t, err)
			expectHolds(t, "the contents", readContents(t, dir), want)
		})
	}
}

type contents struct {
	Census  journal.Census
	Jobs    []control.Detail
	Usage   []store.UsageRow
	Overlay []roster.Invited
}

func readContents(t *testing.T, dir string) (c contents) {
	t.Helper()
	db, err := store.Open(t.Context(), dir)
	expect.NoError(t, err)
	c.Census, err = journal.Verify(db)
	expect.NoError(t, err)
	for id := range c.Census.Jobs {
		events, err := db.Events(uint64(id + 1))
		expect.NoError(t, err)
		for _, stored := range events {
			var e job.Event
			expect.NoError(t, json.Unmarshal(stored, &e))
			expectHolds(t, "an event", e, stored)
		}
	}
	overlay, err := roster.Read(db)
	c.Overlay = overlay.Invited
	expect.NoError(t, errors.Join(err, db.Usage(time.Time{}, time.Time{}, func(row *store.UsageRow) error { c.Usage = append(c.Usage, *row); return nil })))
	_, err = Load(db, newWorld(1, 2).config(t), slog.New(slog.DiscardHandler))
	expect.NoError(t, errors.Join(err, db.Close()))
	for id := range c.Census.Jobs {
		detail, err := control.Show.Ask(t.Context(), filepath.Dir(dir), dir, job.ID(id+1))
		expect.NoError(t, err)
		c.Jobs = append(c.Jobs, detail)
	}
	return c
}
