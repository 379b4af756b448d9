// Package gate asks GitHub whether a request may be served now. It is asked
// when the request is found, before work starts and before anything is posted.
package gate

import (
	"context"
	"fmt"

	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/roster"
)

// A Gate holds requests against the current configuration.
type Gate struct {
	Roster *roster.Roster
	Hub    *forge.Client
	Bot    forge.Identity
}

// A Verdict is what was learnt of a source. The rest is set only if Denied is empty.
type Verdict struct {
	Denied     request.Denial
	Text       request.Text
	Permission request.Permission
}

// Vet checks a new source in a repository that has just been looked up. Anyone
// who can write may edit other people's comments, so an edited one proves nothing.
func (g *Gate) Vet(ctx context.Context, repo *forge.Repo, rule request.Rule, r request.Request) (Verdict, error) {
	verdict, err := g.authorize(ctx, repo, rule, r)
	if verdict.Text.Edited {
		return Verdict{Denied: request.SourceEdited}, err
	}
	return verdict, err
}

// authorize checks the repository, and that the source's author may ask for the command.
func (g *Gate) authorize(ctx context.Context, repo *forge.Repo, rule request.Rule, r request.Request) (Verdict, error) {
	if denied := rule.Covers(repo.Repository); denied != "" {
		return Verdict{Denied: denied}, nil
	}
	if denied := rule.Screen(r.Requester, g.Bot.ID, r.Command); denied != "" {
		return Verdict{Denied: denied}, nil
	}
	// A permission is looked up by login. The text has today's, which may not be
	// the frozen one; and it is read again in case that has changed just now.
	var grant request.Grant
	for asked := ""; ; {
		text, err := g.Hub.Text(ctx, r.Source)
		if err != nil {
			return Verdict{}, err
		}
		if denied := text.From(r.Requester); denied != "" {
			return Verdict{Denied: denied}, nil
		}
		renamed := text.Author.Login != asked
		if asked = text.Author.Login; renamed {
			if grant, err = repo.Grant(ctx, asked); err != nil {
				return Verdict{}, err
			}
		}
		if grant.AccountID == r.Requester.ID || !renamed {
			return Verdict{Denied: rule.Permits(grant, r.Requester, r.Command), Text: text, Permission: grant.Permission}, nil
		}
	}
}

// Recheck returns the repository of an accepted request, or a final fault if
// the request is no longer eligible.
func (g *Gate) Recheck(ctx context.Context, r request.Request) (*forge.Repo, error) {
	listed, ok := g.Roster.Repository(r.Repository.ID)
	if !ok {
		return nil, ineligible(request.NotListed)
	}
	repo, err := g.Hub.Repo(ctx, r.Repository.Name)
	if forge.IsGone(err) {
		// A token that lacks a scope looks the same, and can be mended.
		return nil, &job.Fault{Class: job.Outage, Err: fmt.Errorf("%w; the repository is gone, or the bot or its token has lost access", err)}
	} else if err != nil {
		return nil, err
	}
	switch verdict, err := g.authorize(ctx, repo, listed.Rule, r); {
	case err != nil:
		return nil, err
	case verdict.Denied != "":
		return nil, ineligible(verdict.Denied)
	case !verdict.Text.Upholds(r.Command, g.Bot.Login): // the job works from the text that was frozen
		return nil, ineligible(request.Withdrawn)
	}
	return repo, nil
}

func ineligible(denied request.Denial) error { return job.Fail(job.Ineligible, "%s", denied) }
