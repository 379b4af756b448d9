package publish

import (
	"context"
	"path"

	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/source"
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

// forkName returns the owner/name of the bot's fork. If that has gone since the push, it is a guess.
func (p *Publisher) forkName(ctx context.Context, repo *forge.Repo) (string, error) {
	fork, err := repo.ForkOf(ctx, p.Gate.Bot.Login)
	if forge.IsGone(err) {
		return p.Gate.Bot.Login + "/" + path.Base(repo.Name), nil
	} else if err != nil {
		return "", err
	}
	return fork.Name, nil
}

// push makes the saved patch's commit again, which must come out as the one
// that was checked and reviewed, and creates its branch.
func (p *Publisher) push(ctx context.Context, repo *forge.Repo, j job.Job) error {
	token, err := p.Gate.Hub.Token(ctx)
	if err != nil {
		return job.Retry(job.Outage, err)
	}
	return p.Sources.Stage(ctx, repo.Repository, token, j.Request.Thread, *j.Result.Patch, func(push source.Push) error {
		fork, err := p.Gate.SafeFork(ctx, repo, j.Request.Thread.Head)
		if err != nil {
			return err
		}
		return p.write(ctx, j, job.WriteIssued{}, func(ctx context.Context) (string, error) {
			return j.Branch(), push(ctx, fork.CloneURL, token, j.Branch())
		})
	})
}
