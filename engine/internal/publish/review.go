package publish

import (
	"context"
	"slices"

	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
)

// A form is a way to post a result. Each time that GitHub finds a review invalid, it gets the next form.
type form int

const (
	fullReview   form = iota // with every anchored finding as a line comment
	testedReview             // with only the line comments that GitHub has taken in a draft
	plainComment
)

func formOf(j job.Job) form {
	if j.Action != request.Review || j.Outcome != nil {
		return plainComment
	}
	return min(form(j.Publication.Refusals), plainComment)
}

// lineComments returns the findings, by their index, that are to be posted on their lines.
func (p *Publisher) lineComments(ctx context.Context, j job.Job) (inline []int, _ error) {
	if formOf(j) == plainComment {
		return nil, nil
	}
	for i, f := range j.Result.Findings {
		if f.Anchored {
			inline = append(inline, i)
		}
	}
	if formOf(j) == fullReview || inline == nil {
		return inline, nil
	}
	// GitHub refuses a whole review for one comment, and does not say which.
	repo, seen, err := p.approach(ctx, j)
	if err != nil {
		return nil, err
	}
	pull := j.Request.Thread.Number
	if err := discardDrafts(ctx, repo, pull, seen.drafts); err != nil {
		return nil, err
	}
	return accepted(inline, func(some []int) (bool, error) {
		post, err := compose(j, layout{inline: some}, p.Secrets(ctx))
		if err != nil {
			return false, err
		}
		return repo.Takes(ctx, pull, j.Result.Commit, post.notes)
	})
}

// accepted returns those of some findings that GitHub takes. It halves each group that is refused.
func accepted(findings []int, takes func([]int) (bool, error)) ([]int, error) {
	switch ok, err := takes(findings); {
	case ok:
		return findings, err
	case err != nil, len(findings) == 1:
		return nil, err
	}
	first, err := accepted(findings[:len(findings)/2], takes)
	if err != nil {
		return nil, err
	}
	second, err := accepted(findings[len(findings)/2:], takes)
	return slices.Concat(first, second), err
}

// discardDrafts deletes the bot's pending reviews, beside which GitHub takes no other.
func discardDrafts(ctx context.Context, repo *forge.Repo, pull int, drafts []int64) error {
	for _, draft := range drafts {
		if err := repo.DiscardDraft(ctx, pull, draft); err != nil {
			return err
		}
	}
	return nil
}
