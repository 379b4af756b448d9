package journal

import (
	"errors"
	"time"

	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
)

// Earlier visits the jobs of an action in a request's thread that were accepted
// after a time and still have their records, newest first, until visit returns false.
func (j *Journal) Earlier(r request.Request, action request.Action, since time.Time, visit func(job.Job) bool) (err error) {
	scanErr := j.store.Summaries(func(id uint64, stored []byte) bool {
		s := gjson.ParseBytes(stored)
		if s.Get("thread").Int() == int64(r.Thread.Number) && s.Get("repository_id").Int() == r.Repository.ID && s.Get("action").Str == string(action) {
			var found job.Job
			if found, _, err = j.History(job.ID(id)); errors.Is(err, ErrForgotten) {
				err = nil
			} else if err != nil || !visit(found) {
				return false
			}
		}
		return id%64 != 0 || s.Get("accepted_at").Time().After(since) // a time is slow to read
	})
	return errors.Join(scanErr, err)
}

// EndOrphans ends the jobs of the command line whose process has gone. Call it only when none is running.
func (j *Journal) EndOrphans() (err error) {
	for _, orphan := range j.Open() {
		if orphan.Local == nil {
			continue
		}
		ended := job.Ended{Reason: job.Shutdown, Detail: "its process was ended"}
		if orphan.Write().State == job.InDoubt {
			ended = job.Ended{Reason: job.WriteUnknown, Detail: "its process was ended as it made " + orphan.Branch()}
		} else if orphan.Paid() && orphan.Result == nil {
			ended.Reason = job.CallLost
		}
		err = errors.Join(err, j.Append(orphan.ID, ended))
	}
	return err
}
