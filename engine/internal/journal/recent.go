package journal

import (
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/store"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// Recent counts the jobs and tokens of a request's author, of its repository and of all.
func (j *Journal) Recent(r request.Request, now time.Time) (u abi.Usage, err error) {
	count := func(repository, requester int64, add func(*abi.Counts)) {
		if add(&u.Total); repository == r.Repository.ID {
			add(&u.Repository)
		}
		if requester == r.Requester.ID {
			add(&u.Requester)
		}
	}
	for _, open := range j.Open() {
		if open.Outcome == nil && open.Refusal == nil {
			count(open.Request.Repository.ID, open.Request.Requester.ID, func(c *abi.Counts) { c.OpenJobs++ })
		}
	}
	dayAgo := now.Add(-24 * time.Hour)
	if err := j.Summaries(func(s Summary) bool {
		if s.AcceptedAt.After(dayAgo) && !j.isFreeRefusal(s) {
			count(s.RepositoryID, s.RequesterID, func(c *abi.Counts) {
				if c.JobsLastDay++; now.Sub(s.AcceptedAt) < time.Hour {
					c.JobsLastHour++
				}
			})
		}
		return s.AcceptedAt.After(dayAgo)
	}); err != nil {
		return u, err
	}
	err = j.store.Usage(dayAgo, time.Time{}, func(row *store.UsageRow) error {
		count(row.RepositoryID, row.RequesterID, func(c *abi.Counts) { c.TokensLastDay += Used(row).Charge() })
		return nil
	})
	return u, err
}

// isFreeRefusal is also true of a job that is only waiting to be refused.
// Counting those would have each try push a quota's end further off.
func (j *Journal) isFreeRefusal(s Summary) bool {
	refused := s.State == string(job.Refused)
	if id, err := job.ParseID(s.ID); err == nil && !refused {
		open, _ := j.Get(id)
		refused = open.Refusal != nil
	}
	return refused && s.TotalTokens == 0
}
