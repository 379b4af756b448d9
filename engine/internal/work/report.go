package work

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
)

// keepReport retains what an audit has written, however the audit ended.
func (r *Runner) keepReport(j job.Job, workspace executor.Workspace, complete bool) {
	report, _ := workspace.Report() // the task has reported a file that is unusable
	if len(report) == 0 {
		return
	}
	dir := filepath.Join(r.Reports, fmt.Sprintf("%s-%s", j.ID, j.Request.Key()))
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
