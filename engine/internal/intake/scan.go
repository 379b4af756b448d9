package intake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/request"
)

// scan judges every mention of the bot in a thread. One that cannot be judged
// now fails the scan, but does not hold up those after it.
func (in *Intake) scan(ctx context.Context, repo *forge.Repo, listedID int64, number int, since time.Time) error {
	thread, posts, err := repo.Posts(ctx, number, since)
	if err != nil {
		return err
	}
	listed, _ := in.Gate.Config.Repository(listedID)
	var failures []error
	for _, post := range posts {
		if post.Author.ID == in.Gate.Bot.ID || !request.Mentions(post.Body, in.Gate.Bot.Login) {
			continue
		}
		name := fmt.Sprintf("%d/%s/%d", listedID, post.Kind, post.ID)
		_, judged, err := in.Cursors.mentions.Get(name)
		if err != nil {
			return err
		} else if judged {
			continue
		}
		denied, err := in.judge(ctx, repo, listed.Rule, thread, post)
		if err == nil && denied != "" {
			in.Log.Info("ignored a mention", "url", post.URL, "author", post.Author.Login, "why", denied)
			err = broken(in.Cursors.mentions.Put(name, mention{time.Now().UTC(), post.URL, post.Author.Login, denied}))
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// judge makes a job of a post, or says why not. A request that has a job
// already needs neither.
func (in *Intake) judge(ctx context.Context, repo *forge.Repo, rule request.Rule, thread request.Thread, post forge.Post) (request.Denial, error) {
	bot, enabled := in.Gate.Bot.Login, slices.Collect(maps.Keys(rule.Commands))
	command, _, denied := request.Parse(post.Body, bot, enabled)
	if denied != "" {
		return denied, nil
	}
	r := request.Request{Repository: repo.Repository, Source: post.Source, Requester: post.Author, Command: command}
	if known, err := in.Journal.Knows(r.Key()); err != nil || known {
		return "", err
	}
	verdict, err := in.Gate.Vet(ctx, repo, rule, r)
	if err != nil || verdict.Denied != "" {
		return verdict.Denied, err
	}
	// Only the text that came with "not edited" counts.
	if command, r.Notes, _ = request.Parse(verdict.Text.Body, bot, enabled); command != r.Command {
		return request.SourceEdited, nil
	}
	if r.Thread, err = repo.Pin(ctx, thread); err != nil {
		return "", err
	}
	r.Permission = verdict.Permission
	return in.Admit(ctx, r)
}
