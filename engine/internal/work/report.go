package work

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
)

// reportGrace is how long a worker may take over the report of a job that has been ended.
const reportGrace = 10 * time.Second

// folderName has the request's key, since after a restore an ID may be used again.
func folderName(j job.Job) string { return fmt.Sprintf("%s-%s", j.ID, j.Request.Key()) }

// keepReport retains what an audit has written, however the audit ended.
func (r *Runner) keepReport(ctx context.Context, j job.Job, workspace executor.Workspace, complete bool) {
	lingering, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(reportGrace, giveUp) })()
	report, _ := workspace.Report(lingering) // the task has reported a file that is unusable
	if len(report) == 0 {
		return
	}
	dir := filepath.Join(r.Reports, folderName(j))
	partial := dir + "-incomplete"
	err := os.MkdirAll(partial, 0o700)
	for name, data := range report {
		err = errors.Join(err, os.WriteFile(filepath.Join(partial, name), data, 0o600))
	}
	if err == nil && complete {
		err = os.Rename(partial, dir)
	} else {
		dir = partial
	}
	if err != nil {
		r.Log.Warn("an audit's report was not kept", "job", j.ID, "cause", err)
		return
	}
	r.Log.Info("kept an audit's report", "job", j.ID, "folder", dir)
	r.Journal.Note(j.ID, "notice", "the report is in "+dir)
}
