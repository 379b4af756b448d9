package forge

import (
	"context"
	"errors"
	"net/http"

	"github.com/google/go-github/v66/github"

	"github.com/minion-appliance/minion/engine/internal/request"
)

// React puts 👀 on a source. Doing it twice is harmless.
func (r *Repo) React(ctx context.Context, thread int, source request.Source) error {
	path := r.path("issues/%d/reactions", thread) // for a pull request's description too
	switch source.Kind {
	case request.Comment:
		path = r.path("issues/comments/%d/reactions", source.ID)
	case request.LineComment:
		path = r.path("pulls/comments/%d/reactions", source.ID)
	case request.ReviewBody:
		data, err := graphQL[struct{ AddReaction *struct{} }](ctx, r.client, eyesQuery, variables{ID: source.NodeID})
		if err == nil && data.AddReaction == nil {
			return (&Error{Request: "GraphQL", Message: "the reaction was not added"}).fault()
		}
		return err
	}
	_, _, err := send[github.Reaction](ctx, r.client, call{method: http.MethodPost, path: path, body: github.Reaction{Content: new("eyes")}})
	return err
}

// MaxPostLength is the most characters that GitHub takes in one post.
const MaxPostLength = 65_536

// Comment posts a comment and returns its URL.
func (r *Repo) Comment(ctx context.Context, thread int, body string) (string, error) {
	return r.create(ctx, call{path: r.path("issues/%d/comments", thread), body: github.IssueComment{Body: &body}})
}

// A LineNote is a line comment of a review.
type LineNote struct {
	Path        string
	First, Last int
	Removed     bool // the lines are those before the change
	Body        string
}

// Review posts a review of one commit and returns its URL. It can only comment.
func (r *Repo) Review(ctx context.Context, pull int, commit, body string, notes []LineNote) (string, error) {
	review := newReview(commit, notes)
	review.Body, review.Event = &body, new("COMMENT")
	url, err := r.create(ctx, call{path: r.path("pulls/%d/reviews", pull), body: review})
	if err == nil {
		r.client.pace.charge(len(notes))
	}
	return url, err
}

// Takes reports whether GitHub would take a review with some line comments. It
// finds out with a pending review, which only the bot can see, and deletes that.
func (r *Repo) Takes(ctx context.Context, pull int, commit string, notes []LineNote) (bool, error) {
	if err := r.client.AwaitWrite(ctx); err != nil {
		return false, err
	}
	draft, _, err := send[github.PullRequestReview](ctx, r.client, call{method: http.MethodPost, path: r.path("pulls/%d/reviews", pull), body: newReview(commit, notes)})
	if refusal, ok := errors.AsType[*Error](err); ok && refusal.Invalid() {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, r.DiscardDraft(ctx, pull, draft.GetID())
}

func newReview(commit string, notes []LineNote) github.PullRequestReviewRequest {
	review := github.PullRequestReviewRequest{CommitID: &commit}
	for _, note := range notes {
		comment := &github.DraftReviewComment{Path: &note.Path, Body: &note.Body, Line: &note.Last, Side: new("RIGHT")}
		if note.Removed {
			comment.Side = new("LEFT")
		}
		if note.First < note.Last {
			comment.StartLine, comment.StartSide = &note.First, comment.Side
		}
		review.Comments = append(review.Comments, comment)
	}
	return review
}

func (r *Repo) create(ctx context.Context, what call) (string, error) {
	type created struct {
		URL string `json:"html_url"`
	}
	what.method = http.MethodPost
	answer, _, err := send[created](ctx, r.client, what)
	if err == nil && answer.URL == "" {
		err = (&Error{Request: "POST " + what.path, Message: "the answer names nothing that was created"}).fault()
	}
	return answer.URL, err
}

// DiscardDraft deletes a pending review of the bot's, which would make GitHub
// refuse any other. A submitted review cannot be deleted this way.
func (r *Repo) DiscardDraft(ctx context.Context, pull int, review int64) error {
	_, _, err := send[struct{}](ctx, r.client, call{method: http.MethodDelete, path: r.path("pulls/%d/reviews/%d", pull, review)})
	if IsGone(err) {
		return nil
	}
	return err
}
