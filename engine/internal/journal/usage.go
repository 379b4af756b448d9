package journal

import (
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/store"
)

// changedRows are those of the calls that a fact has changed: the last one's,
// or all of them once the job's outcome has.
func changedRows(before, after job.Job, fact job.Fact) (rows []store.UsageRow) {
	first := 0
	switch fact.(type) {
	case job.CallOpened, job.Metered, job.CallClosed:
		first = len(after.Calls) - 1
	default:
		if before.Outcome == after.Outcome {
			return nil
		}
	}
	for i := first; i < len(after.Calls); i++ {
		rows = append(rows, usageRow(after, i))
	}
	return rows
}

func usageRow(j job.Job, i int) store.UsageRow {
	call, r := j.Calls[i], j.Request
	row := store.UsageRow{
		Started: call.OpenedAt, Job: uint64(j.ID), Call: i + 1,
		RepositoryID: r.Repository.ID, Repository: r.Repository.Name, RequesterID: r.Requester.ID, Requester: r.Requester.Login,
		Command: r.Command, Action: string(j.Action), Provider: string(call.Model.Provider), Model: call.Model.Name, Role: string(call.Role),
		Input: call.Usage.Input, CacheRead: call.Usage.CacheRead, CacheCreation: call.Usage.CacheCreation, Output: call.Usage.Output,
		Flags: outcomeFlag(j.State()), LongContext: store.Counts(call.Usage.LongContext),
	}
	if call.Usage.Incomplete || call.ClosedAt.IsZero() {
		row.Flags |= store.UsageIncomplete
	}
	if call.Usage.Reported {
		row.Flags |= store.UsageReported
	}
	return row
}

func outcomeFlag(state job.State) int64 {
	switch {
	case state == job.Published:
		return store.UsagePublished
	case state.Open():
		return 0
	}
	return store.UsageFailed
}

// Used is a row's tokens.
func Used(row *store.UsageRow) modelapi.Usage {
	return modelapi.Usage{
		Input: row.Input, CacheRead: row.CacheRead, CacheCreation: row.CacheCreation, Output: row.Output,
		LongContext: modelapi.Counts(row.LongContext),
		Incomplete:  row.Flags&store.UsageIncomplete != 0, Reported: row.Flags&store.UsageReported != 0,
	}
}

// Calls is [store.Store.Usage], with each ended job's outcome in its rows.
func (j *Journal) Calls(from, to time.Time, visit func(*store.UsageRow) error) error {
	return j.store.Usage(from, to, func(row *store.UsageRow) error {
		if row.Flags&(store.UsagePublished|store.UsageFailed) == 0 {
			summary, err := j.Summary(job.ID(row.Job))
			if err != nil {
				return err
			}
			row.Flags |= outcomeFlag(job.State(summary.State))
		}
		return visit(row)
	})
}
