package publish

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/inert"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/internal/text"
)

// branch returns where the job's branch stands in the bot's fork, or "".
func (p *Publisher) branch(ctx context.Context, repo *forge.Repo, j job.Job) (string, error) {
	fork, err := repo.ForkOf(ctx, p.Gate.Bot.Login)
	if forge.IsGone(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return fork.Branch(ctx, j.Branch())
}

// push makes the saved patch's commit again, which must come out as the one
// that was checked and reviewed, and creates its branch.
func (p *Publisher) push(ctx context.Context, repo *forge.Repo, j job.Job) error {
	token, err := p.Gate.Hub.Token(ctx)
	if err != nil {
		return job.Retry(job.Outage, err)
	}
	return p.Sources.Stage(ctx, repo.Repository, token, j.Request.Thread, *j.Result.Patch, func(push source.Push) error {
		fork, err := p.Gate.ClearToEdit(ctx, repo, j.Request)
		if err != nil {
			return err
		}
		return p.write(ctx, j, func(ctx context.Context) (string, error) {
			return j.Branch(), push(ctx, fork.CloneURL, token, j.Branch())
		})
	})
}

// fixHeading is the engine's account of a fix. None of it is the model's.
func fixHeading(j job.Job, bot string) string {
	r, thread, repository := j.Result, j.Request.Thread, j.Request.Repository
	if r.Patch == nil {
		return fmt.Sprintf("No change was made to %s.", r.Commit)
	}
	pushed := fmt.Sprintf("Pushed %s to %s, on top of %s: %s changed.", r.Patch.Commit, inert.Code(bot+":"+j.Branch()), r.Commit, text.Count(len(r.Patch.Net()), "file"))
	compare := func(base string) string {
		return fmt.Sprintf("%s/compare/%s...%s:%s:%s", repository.URL, strings.ReplaceAll(url.QueryEscape(base), "%2F", "/"), bot, path.Base(repository.Name), j.Branch())
	}
	if j.Action == request.Address {
		host, _, _ := strings.Cut(repository.URL, "/"+repository.Name)
		take := fmt.Sprintf("git fetch %s/%s/%s.git %s && git cherry-pick %s", host, bot, path.Base(repository.Name), j.Branch(), r.Patch.Commit)
		return paragraphs(fmt.Sprintf("%s [Read it](%s), and take it with:", pushed, compare(r.Commit)), inert.Block("sh", take), checksRun(r.Checks))
	}
	pushed += fmt.Sprintf(" [Read it, and open a pull request](%s?%s).", compare(thread.BaseBranch), url.Values{
		"quick_pull": {"1"},
		"title":      {fmt.Sprintf("Resolve issue %d", thread.Number)},
		"body":       {fmt.Sprintf("Closes #%d.\n\nA model wrote %s, so read it with care.", thread.Number, r.Patch.Commit)},
	}.Encode())
	if j.Delivery != nil {
		return paragraphs(pushed, tasks(j), wholeBranch(j))
	}
	return paragraphs(pushed, checksRun(r.Checks))
}

func checksRun(checks []job.CheckResult) string {
	if len(checks) == 0 {
		return "No checks are configured, so none ran."
	}
	var ids []string
	for _, check := range checks {
		ids = append(ids, inert.Code(check.ID))
	}
	return "Checks that passed on it: " + strings.Join(ids, ", ") + "."
}
