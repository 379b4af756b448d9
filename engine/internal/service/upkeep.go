package service

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/internal/store"
)

const (
	upkeepPeriod = time.Hour
	// upkeepPause keeps upkeep out of the way of the start, and is how often it is considered.
	upkeepPause = time.Minute
	// forgetAtOnce bounds how long the journal is kept from its jobs.
	forgetAtOnce = 100
)

func (s *Service) keepUp(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(upkeepPause):
			s.upkeepIfDue(ctx)
		}
	}
}

// upkeepIfDue goes by the store, so that it is hourly under cron too. No job depends on it.
func (s *Service) upkeepIfDue(ctx context.Context) {
	times := store.Cursors[time.Time](s.Store, "upkeep")
	last, _, err := times.Get("last")
	if err == nil && time.Since(last).Abs() < upkeepPeriod {
		return
	}
	err = errors.Join(err, times.Put("last", time.Now().UTC()), s.forgetOldRecords(ctx), s.Cursors.ForgetMentions(time.Now()),
		s.Sources.Tend(ctx, func(id int64) bool {
			_, served := s.Roster.Repository(id)
			return served
		}))
	if err != nil && ctx.Err() == nil {
		s.Log.Warn("upkeep failed; will try again", "cause", err)
	}
}

func (s *Service) forgetOldRecords(ctx context.Context) error {
	forgotten, err := ForgetOldRecords(ctx, s.Config, s.Store, s.Journal)
	if forgotten > 0 {
		s.Log.Info("deleted the private records of old jobs", "jobs", forgotten)
	}
	return err
}

// ForgetOldRecords applies the retention, and returns to how many jobs.
func ForgetOldRecords(ctx context.Context, c *config.Config, db *store.Store, jobs *journal.Journal) (int, error) {
	kept, err := db.AllKept()
	if err != nil {
		return 0, err
	}
	folders := foldersByJob(c.ReportsDir(), c.TranscriptsDir())
	for i, k := range kept {
		for _, dir := range folders[k.Job] {
			kept[i].Bytes += folderSize(dir)
		}
	}
	old := outlived(kept, c.Retention, time.Now())
	for some := range slices.Chunk(old, forgetAtOnce) {
		for _, id := range some { // first, since only the job's records lead to them
			for _, dir := range folders[id] {
				err = errors.Join(err, os.RemoveAll(dir))
			}
		}
		if err := errors.Join(err, ctx.Err(), jobs.Forget(some)); err != nil {
			return 0, err
		}
	}
	return len(old), nil
}

// outlived picks the jobs whose records are too old, and then the oldest until the rest fit.
func outlived(kept []store.Kept, limits config.Retention, now time.Time) (ids []uint64) {
	slices.SortStableFunc(kept, func(a, b store.Kept) int { return a.Since.Compare(b.Since) })
	var total int64
	for _, k := range kept {
		total += k.Bytes
	}
	for _, k := range kept {
		if total <= limits.Bytes && now.Sub(k.Since) <= limits.Age {
			break
		}
		ids, total = append(ids, k.Job), total-k.Bytes
	}
	return ids
}

// foldersByJob finds those whose names start with a job's ID.
func foldersByJob(parents ...string) map[uint64][]string {
	byJob := map[uint64][]string{}
	for _, parent := range parents {
		entries, _ := os.ReadDir(parent) // no job may have left one
		for _, entry := range entries {
			number, _, _ := strings.Cut(entry.Name(), "-")
			if id, err := job.ParseID(number); err == nil {
				byJob[uint64(id)] = append(byJob[uint64(id)], filepath.Join(parent, entry.Name()))
			}
		}
	}
	return byJob
}

func folderSize(dir string) (size int64) {
	entries, _ := os.ReadDir(dir) // what cannot be read counts nothing
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}
