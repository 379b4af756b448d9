package service

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/store"
)

func TestOldestRecordsGoFirst(t *testing.T) {
	day := 24 * time.Hour
	kept := func() []store.Kept {
		return []store.Kept{{Job: 1, Since: epoch.Add(-2 * day), Bytes: 10}, {Job: 2, Since: epoch.Add(-31 * day), Bytes: 1}, {Job: 3, Since: epoch, Bytes: 10}}
	}
	for bytes, want := range map[int64][]uint64{100: {2}, 20: {2}, 19: {2, 1}, 9: {2, 1, 3}} {
		expect.Equal(t, fmt.Sprint("within ", bytes), outlived(kept(), config.Retention{Age: 30 * day, Bytes: bytes}, epoch), want)
	}
}

func TestRetentionKeepsUsageAndIdentities(t *testing.T) {
	w := newWorld(1, 1)
	reports := func() []string {
		found, _ := filepath.Glob(filepath.Join(stateDir, "audits", "1-"+w.commands[0].key))
		return found
	}
	w.plan(0, func() { w.ask(w.listed[0], nil, w.writer, "security-audit", hub.IssueBody) })
	w.settle(t, time.Hour)
	for _, c := range []struct {
		down time.Duration
		kept bool
	}{{29 * 24 * time.Hour, true}, {2 * 24 * time.Hour, false}} {
		w.live(t, life{once: true, down: c.down})
		expect.Equal(t, "the report is kept", len(reports()) == 1, c.kept)
		w.read(t, func(db *store.Store, j *journal.Journal) {
			_, _, err := j.History(1)
			size, _ := db.Size(1)
			expect.Equal(t, "its records are gone", [2]bool{errors.Is(err, journal.ErrForgotten), size == 0}, [2]bool{!c.kept, !c.kept})
			known, _ := j.Knows(w.commands[0].key)
			summary, _ := j.Summary(1)
			census, err := journal.Verify(db)
			expect.NoError(t, err)
			expect.Equal(t, "what stays", fmt.Sprint(known, " ", summary.State, " ", census.Calls), "true published 1")
		})
	}
}
