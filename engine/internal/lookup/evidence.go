package lookup

import (
	"context"

	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/task"
	"github.com/minion-appliance/minion/internal/text"
)

const maxThreads, maxThreadBytes = 50, 8 << 10

// Evidence returns the failed checks of an address job's pull request, and the
// unresolved review threads that the bot or a writer has started. Of the
// replies, too, only theirs are kept.
func (d *Desk) Evidence(ctx context.Context, repo *forge.Repo, r request.Request) (e job.Evidence, err error) {
	discussions, err := d.Gate.Hub.Unresolved(ctx, r.Thread, r.Source)
	if err != nil {
		return e, err
	}
	writers := map[int64]bool{d.Gate.Bot.ID: true, r.Requester.ID: true, 0: false}
	for _, discussion := range discussions {
		thread := job.ReviewThread{URL: discussion.Posts[0].URL, Place: job.Place{Path: discussion.Path, First: discussion.Line, Last: discussion.Line, Removed: discussion.Removed}}
		for _, p := range discussion.Posts {
			if _, known := writers[p.Author.ID]; !known {
				grant, err := repo.Grant(ctx, p.Author.Login)
				if err != nil {
					return e, err
				}
				writers[p.Author.ID] = grant.AccountID == p.Author.ID && grant.Permission.AtLeast(request.Write)
			}
			if writers[p.Author.ID] {
				thread.Text += quoted(p)
			} else if thread.Text == "" {
				break
			}
		}
		if thread.Text = text.Clip(thread.Text, maxThreadBytes); thread.Text != "" {
			e.Threads = append(e.Threads, thread)
		}
	}
	if e.Checks, e.Omitted, err = repo.FailedChecks(ctx, r.Thread.Head); err != nil {
		return e, err
	}
	e.Omitted, e.Threads = e.Omitted+max(0, len(e.Threads)-maxThreads), e.Threads[:min(len(e.Threads), maxThreads)]
	if len(e.Threads)+len(e.Checks) == 0 && task.Shown(r.Notes) == "" {
		return e, job.Fail(job.NothingToAddress, "there is nothing to address")
	}
	return e, nil
}
