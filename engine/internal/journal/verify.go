package journal

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/store"
)

// A Census says what a store holds. Its JSON is public.
type Census struct {
	Format   int `json:"format"`
	Jobs     int `json:"jobs"`
	OpenJobs int `json:"open_jobs"`
	Calls    int `json:"calls"`
}

// Verify reads a whole store, which nothing else may be writing. It folds each
// job's events again, and compares the outcome with all that is derived from them.
func Verify(s *store.Store) (Census, error) {
	c := Census{Format: store.Format}
	if err := s.Verify(); err != nil {
		return c, err
	}
	j, err := Load(s, slog.New(slog.DiscardHandler))
	if err != nil {
		return c, err
	}
	identities, calls := map[job.ID]string{}, map[job.ID]int{}
	kept, err := s.AllKept()
	if err := errors.Join(err,
		s.Requests(func(identity string, id uint64) { identities[job.ID(id)] = identity }),
		s.Usage(time.Time{}, time.Time{}, func(row *store.UsageRow) error {
			calls[job.ID(row.Job)]++
			c.Calls++
			return nil
		}),
	); err != nil {
		return c, err
	}
	c.Jobs, c.OpenJobs = int(j.last), len(j.open)
	for id := job.ID(1); id <= j.last; id++ {
		_, isKept := slices.BinarySearchFunc(kept, uint64(id), func(k store.Kept, id uint64) int { return cmp.Compare(k.Job, id) })
		if err := j.verify(id, identities[id], calls[id], isKept); err != nil {
			return c, err
		}
	}
	if len(identities) != c.Jobs {
		return c, errors.New("a request is bound to a job that is missing")
	}
	return c, nil
}

func (j *Journal) verify(id job.ID, identity string, calls int, kept bool) error {
	summary, err := j.Summary(id)
	if err != nil {
		return err
	}
	var wrong string
	switch state, _, err := j.History(id); {
	case identity == "":
		wrong = "request's identity"
	case errors.Is(err, ErrForgotten) && !kept:
	case err != nil:
		return err
	case identity != state.Request.Key():
		wrong = "request's identity"
	case summary.State != string(state.State()) || summary.TotalTokens != state.Usage().Total():
		wrong = "summary"
	case (j.open[id] == nil) != state.Settled() || kept != state.Settled():
		wrong = "mark as open or settled"
	case calls != len(state.Calls):
		wrong = "usage"
	}
	if wrong != "" {
		return fmt.Errorf("job %s: its %s does not agree with its events", id, wrong)
	}
	return nil
}

// HoldAll holds the jobs of a store that has come out of a backup, and counts them.
func HoldAll(s *store.Store, backedUpAt time.Time) (held int, err error) {
	j, err := Load(s, slog.New(slog.DiscardHandler))
	if err != nil {
		return 0, err
	}
	for _, open := range j.Open() {
		if open.Outcome == nil {
			held, err = held+1, errors.Join(err, j.Append(open.ID, job.Restored{BackedUpAt: backedUpAt}))
		}
	}
	return held, err
}
