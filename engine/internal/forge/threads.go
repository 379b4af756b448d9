package forge

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/go-github/v66/github"

	"github.com/minion-appliance/minion/engine/internal/request"
)

// A Post is a text in a thread, as a list shows it. A list does not say
// whether it was edited; [Client.Text] does.
type Post struct {
	request.Source
	Author request.Account
	Body   string
	Draft  bool // a pending review, which only its author sees
}

// Posts returns a thread and the texts that appeared in it at or after since,
// oldest first. The thread lacks a pull request's commits; see [Repo.Pin].
func (r *Repo) Posts(ctx context.Context, number int, since time.Time) (request.Thread, []Post, error) {
	issue, err := get[*github.Issue](ctx, r.client, r.path("issues/%d", number))
	if err != nil {
		return request.Thread{}, nil, err
	}
	if issue.GetNumber() != number || !strings.HasSuffix(strings.ToLower(issue.GetRepositoryURL()), strings.ToLower("/repos/"+r.Name)) {
		return request.Thread{}, nil, (&Error{Request: r.path("issues/%d", number), Status: http.StatusGone, Message: "the issue was transferred"}).fault()
	}
	thread := request.Thread{Kind: request.Issue, Number: number, NodeID: issue.GetNodeID(), Title: issue.GetTitle(), Description: issue.GetBody(), Labels: []string{}}
	for _, label := range issue.Labels {
		thread.Labels = append(thread.Labels, label.GetName())
	}
	kind := request.IssueDescription
	if issue.IsPullRequest() {
		thread.Kind, kind = request.PullRequest, request.PullDescription
	}
	posts, err := r.Replies(ctx, thread, since)
	if err == nil && thread.Kind == request.PullRequest {
		var lines []Post
		lines, err = r.lineComments(ctx, number, since, posts)
		posts = append(posts, lines...)
	}
	posts = slices.Insert(posts, 0, Post{
		Source: request.Source{Kind: kind, ID: issue.GetID(), NodeID: issue.GetNodeID(), URL: issue.GetHTMLURL(), At: issue.GetCreatedAt().Time},
		Author: account(issue.GetUser()), Body: issue.GetBody(),
	})
	posts = slices.DeleteFunc(posts, func(p Post) bool { return p.Draft || p.At.Before(since) })
	slices.SortStableFunc(posts, func(a, b Post) int { return a.At.Compare(b.At) })
	return thread, posts, err
}

// Replies returns the posts of the kinds that the bot writes: the comments
// updated since, and all of a pull request's reviews.
func (r *Repo) Replies(ctx context.Context, thread request.Thread, since time.Time) (posts []Post, err error) {
	comments, err := listAll[*github.IssueComment](ctx, r.client, r.path("issues/%d/comments", thread.Number), since)
	for _, c := range comments {
		posts = append(posts, Post{
			Source: request.Source{Kind: request.Comment, ID: c.GetID(), NodeID: c.GetNodeID(), URL: c.GetHTMLURL(), At: c.GetCreatedAt().Time},
			Author: account(c.GetUser()), Body: c.GetBody(),
		})
	}
	if err != nil || thread.Kind != request.PullRequest {
		return posts, err
	}
	reviews, err := listAll[*github.PullRequestReview](ctx, r.client, r.path("pulls/%d/reviews", thread.Number), time.Time{})
	for _, v := range reviews {
		posts = append(posts, Post{
			Source: request.Source{Kind: request.ReviewBody, ID: v.GetID(), NodeID: v.GetNodeID(), URL: v.GetHTMLURL(), At: v.GetSubmittedAt().Time},
			Author: account(v.GetUser()), Body: v.GetBody(), Draft: v.GetState() == "PENDING",
		})
	}
	return posts, err
}

// lineComments dates each comment by its review, since one that was drafted
// keeps the time of the draft.
func (r *Repo) lineComments(ctx context.Context, number int, since time.Time, replies []Post) (posts []Post, err error) {
	reviews := map[int64]Post{}
	for _, p := range replies {
		if p.Kind == request.ReviewBody {
			reviews[p.ID] = p
		}
	}
	comments, err := listAll[*github.PullRequestComment](ctx, r.client, r.path("pulls/%d/comments", number), since)
	for _, c := range comments {
		review := reviews[c.GetPullRequestReviewID()]
		post := Post{
			Source: request.Source{Kind: request.LineComment, ID: c.GetID(), NodeID: c.GetNodeID(), URL: c.GetHTMLURL(), At: c.GetCreatedAt().Time},
			Author: account(c.GetUser()), Body: c.GetBody(), Draft: review.Draft,
		}
		if review.At.After(post.At) {
			post.At = review.At
		}
		posts = append(posts, post)
	}
	return posts, err
}

// Pin adds its commits to a thread: a pull request's, or the default branch's.
func (r *Repo) Pin(ctx context.Context, thread request.Thread) (request.Thread, error) {
	if thread.Kind != request.PullRequest {
		tip, err := r.Branch(ctx, r.DefaultBranch)
		thread.Head, thread.Base, thread.BaseBranch = tip, tip, r.DefaultBranch
		return thread, err
	}
	pull, err := get[*github.PullRequest](ctx, r.client, r.path("pulls/%d", thread.Number))
	thread.Head, thread.Base, thread.BaseBranch = pull.GetHead().GetSHA(), pull.GetBase().GetSHA(), pull.GetBase().GetRef()
	thread.FromFork = pull.GetHead().GetRepo().GetID() != r.ID // a deleted fork is null
	return thread, err
}
