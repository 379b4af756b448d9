// Package publish makes every write to GitHub. A post is journalled before it
// is sent, and one whose fate is unknown is looked for, never sent again.
package publish

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/gate"
	"github.com/minion-appliance/minion/engine/internal/inert"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/source"
)

// Sources makes a fix's commit ready to push; see [source.Mirrors.Stage].
type Sources interface {
	Stage(ctx context.Context, repository request.Repository, token string, thread request.Thread, patch job.Patch, use func(source.Push) error) error
}

// A Publisher takes the steps of a job that concern GitHub. Each journals what
// it achieves, and returns an error for [job.Job.After] to judge.
type Publisher struct {
	Gate    *gate.Gate
	Journal *journal.Journal
	Sources Sources
	// Secrets returns what no post may contain.
	Secrets func(context.Context) []string
	// Render returns the policies' version of a result's body, or "" for none.
	Render func(j job.Job, body string) string
}

// A sighting is what a thread shows of the bot.
type sighting struct {
	kind   kind // of its answer to this request; empty if there is none
	url    string
	drafts []int64
}

// survey trusts a marker only at the very start of a post by the bot's own ID.
func (p *Publisher) survey(ctx context.Context, repo *forge.Repo, j job.Job) (sighting, error) {
	posts, err := repo.Replies(ctx, j.Request.Thread, j.Request.Source.At)
	var seen sighting
	for _, post := range posts {
		switch {
		case post.Author.ID != p.Gate.Bot.ID:
		case post.Draft:
			seen.drafts = append(seen.drafts, post.ID)
		case strings.HasPrefix(post.Body, marker(j, result)):
			seen.kind, seen.url = result, post.URL
		case strings.HasPrefix(post.Body, marker(j, failure)) && seen.kind == "":
			seen.kind, seen.url = failure, post.URL
		}
	}
	return seen, err
}

// answered is the fact that a post on GitHub amounts to, or nil if there is none.
func (s sighting) answered(j job.Job) job.Fact {
	switch {
	case s.kind == "", s.kind == failure && j.Outcome == nil && j.Reissued: // the operator knows of that reply
		return nil
	case s.kind == failure && j.Outcome == nil:
		return job.Ended{Reason: job.AlreadyFailed, Detail: "GitHub already shows " + s.url}
	case j.Pushing(): // a landed write would stand for the push
		return job.Ended{Reason: job.AlreadyPosted, Detail: "GitHub already shows " + s.url}
	}
	return job.WriteLanded{URL: s.url}
}

// approach waits for its turn to write, and only then rechecks the request and surveys its thread.
func (p *Publisher) approach(ctx context.Context, j job.Job) (*forge.Repo, sighting, error) {
	if err := p.Gate.Hub.AwaitWrite(ctx); err != nil {
		return nil, sighting{}, err
	}
	repo, err := p.Gate.Recheck(ctx, j.Request)
	if err != nil {
		return nil, sighting{}, err
	}
	seen, err := p.survey(ctx, repo, j)
	return repo, seen, err
}

// reactionRetries is how often a job waits for its reaction before it goes on without one. Nobody can react in a locked thread.
const reactionRetries = 1

// Acknowledge reacts to the source, unless GitHub shows it as answered.
func (p *Publisher) Acknowledge(ctx context.Context, j job.Job) error {
	repo, seen, err := p.approach(ctx, j)
	if err != nil {
		return err
	}
	if fact := seen.answered(j); fact != nil {
		return p.Journal.Append(j.ID, fact)
	}
	if j.Fix != nil && j.Refusal == nil && j.Result == nil {
		if tip, err := p.branch(ctx, repo, j); err != nil {
			return err
		} else if tip != "" {
			return p.Journal.Append(j.ID, job.Ended{Reason: job.AlreadyPosted, Detail: "the fork already has " + j.Branch()})
		}
	}
	var acknowledged job.Acknowledged
	switch err := repo.React(ctx, j.Request.Thread.Number, j.Request.Source); {
	case err == nil:
	case ctx.Err() != nil, forge.IsThrottled(err), j.Setbacks < reactionRetries:
		return job.Retry(job.Outage, cmp.Or(context.Cause(ctx), err))
	default:
		acknowledged.Failure = err.Error()
	}
	return p.Journal.Append(j.ID, acknowledged)
}

// Post issues the job's result, or its fixed reply if it has ended.
func (p *Publisher) Post(ctx context.Context, j job.Job) error {
	inline, err := p.lineComments(ctx, j) // first, since that can take a while
	if err != nil {
		return err
	}
	repo, seen, err := p.approach(ctx, j)
	if err != nil {
		return err
	}
	if fact := seen.answered(j); fact != nil {
		return p.Journal.Append(j.ID, fact)
	}
	thread, secrets := j.Request.Thread.Number, p.Secrets(ctx)
	comment := func(body string) error {
		return p.write(ctx, j, job.WriteIssued{}, func(ctx context.Context) (string, error) { return repo.Comment(ctx, thread, body) })
	}
	if j.Outcome != nil {
		return comment(fixedReply(j, secrets))
	}
	l, err := p.layout(ctx, repo, j, inline)
	if err != nil {
		return err
	}
	post, err := compose(j, l, secrets)
	if err != nil {
		return err
	}
	if j.Pushing() { // only now that its reply is known to be fit to post
		return p.push(ctx, repo, j)
	}
	if post, err = post.reworded(p.Render(j, inert.Ungapped(post.body)), j.Request.Repository.URL, secrets); err != nil {
		p.Journal.Note(j.ID, "policy", "the body that the policies rendered is not used: "+err.Error())
	}
	if formOf(j) == plainComment {
		return comment(post.text())
	}
	if err := discardDrafts(ctx, repo, thread, seen.drafts); err != nil {
		return err
	}
	return p.write(ctx, j, job.WriteIssued{HasFallback: true}, func(ctx context.Context) (string, error) {
		return repo.Review(ctx, thread, j.Result.Commit, post.text(), post.notes)
	})
}

// layout looks up what may have changed on GitHub since the result was saved.
func (p *Publisher) layout(ctx context.Context, repo *forge.Repo, j job.Job, inline []int) (l layout, err error) {
	l.inline = inline
	if j.Request.Thread.Kind == request.PullRequest {
		now, err := repo.Pin(ctx, j.Request.Thread)
		if err != nil {
			return l, err
		}
		l.head = now.Head
	}
	if j.Result.Patch != nil {
		l.fork, err = p.forkName(ctx, repo)
	}
	return l, err
}

// write journals the intent, sends, and journals what is known of the outcome.
func (p *Publisher) write(ctx context.Context, j job.Job, intent job.WriteIssued, send func(context.Context) (string, error)) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := p.Journal.Append(j.ID, intent); err != nil {
		return err
	}
	// To cancel it now would only turn a known outcome into an unknown one.
	url, err := send(context.WithoutCancel(ctx))
	if err == nil {
		return p.Journal.Append(j.ID, job.WriteLanded{URL: url})
	}
	rejected := job.WriteRejected{Cause: err.Error()}
	switch refusal, answered := errors.AsType[*forge.Error](err); {
	case answered && refusal.Invalid():
		rejected.Invalid, err = true, nil
	// A 404 may pass. If the thread has really gone, so has the request, which the next try finds out.
	case errors.Is(err, source.ErrPushRefused), answered && refusal.Lasting() && !forge.IsGone(err):
		err = job.Fail(job.WriteRefused, "%v", err)
	case errors.Is(err, source.ErrPushUnsent), answered && refusal.Rejected():
		err = job.Retry(job.Outage, err)
	default:
		return err // the write stays in doubt
	}
	return cmp.Or(p.Journal.Append(j.ID, rejected), err)
}

// Look finds out whether a write that is in doubt has landed. It only reads,
// so it does not matter whether the request is still eligible.
func (p *Publisher) Look(ctx context.Context, j job.Job) error {
	began := time.Now()
	var seen sighting
	repo, err := p.Gate.Hub.Repo(ctx, j.Request.Repository.Name)
	if err == nil && j.Pushing() {
		var tip string
		if tip, err = p.branch(ctx, repo, j); tip == j.Result.Patch.Commit {
			seen = sighting{kind: result, url: j.Branch()}
		}
	} else if err == nil {
		seen, err = p.survey(ctx, repo, j)
	}
	switch {
	case err != nil && !forge.IsGone(err):
		return err
	case seen.kind == result, seen.kind == failure && j.Outcome != nil:
		return p.Journal.Append(j.ID, job.WriteLanded{URL: seen.url})
	}
	return p.Journal.Append(j.ID, j.AfterAbsence(began))
}
