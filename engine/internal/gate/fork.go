package gate

import (
	"context"
	"fmt"
	"slices"

	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/job"
)

// SafeFork returns the bot's fork, if a change on top of a commit may be pushed there.
// It is asked before the model runs and before the push.
func (g *Gate) SafeFork(ctx context.Context, repo *forge.Repo, commit string) (*forge.Repo, error) {
	fork, err := repo.ForkOf(ctx, g.Bot.Login)
	if forge.IsGone(err) {
		return nil, job.Fail(job.UnsafeFork, "%s has no fork of %s; fork it as the bot, and turn the fork's Actions off", g.Bot.Login, repo.Name)
	} else if err != nil {
		return nil, err
	}
	found, err := repo.Inspect(ctx, fork)
	if err != nil {
		return nil, err
	}
	listed, _ := g.Roster.Repository(repo.ID)
	objection := found.Objection(repo.Repository, g.Bot.ID, listed.AssumeForkSafe)
	if objection == "" {
		if objection, err = g.missingWorkflow(ctx, repo, fork, commit); err != nil {
			return nil, err
		}
	}
	if objection != "" {
		return nil, job.Fail(job.UnsafeFork, "%s", objection)
	}
	return fork, nil
}

// missingWorkflow finds a push that is bound to fail: GitHub takes a workflow
// file that is new to the fork only from a token with the scope for that.
func (g *Gate) missingWorkflow(ctx context.Context, repo, fork *forge.Repo, commit string) (string, error) {
	bot, err := g.Hub.Self(ctx) // the token may have been given the scope since the start
	if err != nil || slices.Contains(bot.Scopes, "workflow") {
		return "", err
	}
	needed, err := repo.Workflows(ctx, commit)
	if err != nil || len(needed) == 0 {
		return "", err
	}
	present, err := fork.Workflows(ctx, fork.DefaultBranch)
	if err != nil || !slices.ContainsFunc(needed, func(file string) bool { return !slices.Contains(present, file) }) {
		return "", err
	}
	return fmt.Sprintf("%s lacks the workflow files of %s, so GitHub would refuse the push; give the token the scope workflow", fork.Name, repo.Name), nil
}
