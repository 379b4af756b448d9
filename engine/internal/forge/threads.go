package forge

import (
	"cmp"
	"context"
	"net/http"
	"path"
	"slices"
	"strconv"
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
	ByApp  bool // it is set for the posts of a [Discussion]
	Thread int
	// Insider says that GitHub calls the author an owner, member or collaborator.
	// That is only a hint: a private member of an organisation is shown as none.
	Insider bool
}

func newPost(source request.Source, thread int, author *github.User, association, body string) Post {
	return Post{Source: source, Thread: thread, Author: account(author), Body: body, Insider: slices.Contains([]string{"OWNER", "MEMBER", "COLLABORATOR"}, association)}
}

// number reads a thread's out of its URL.
func number(url string) int {
	n, _ := strconv.Atoi(path.Base(url))
	return n
}

func description(issue *github.Issue) Post {
	kind := request.IssueDescription
	if issue.IsPullRequest() {
		kind = request.PullDescription
	}
	source := request.Source{Kind: kind, ID: issue.GetID(), NodeID: issue.GetNodeID(), URL: issue.GetHTMLURL(), At: issue.GetCreatedAt().Time}
	return newPost(source, issue.GetNumber(), issue.GetUser(), issue.GetAuthorAssociation(), issue.GetBody())
}

func comment(c *github.IssueComment) Post {
	source := request.Source{Kind: request.Comment, ID: c.GetID(), NodeID: c.GetNodeID(), URL: c.GetHTMLURL(), At: c.GetCreatedAt().Time}
	return newPost(source, number(c.GetIssueURL()), c.GetUser(), c.GetAuthorAssociation(), c.GetBody())
}

func lineComment(c *github.PullRequestComment) Post {
	source := request.Source{Kind: request.LineComment, ID: c.GetID(), NodeID: c.GetNodeID(), URL: c.GetHTMLURL(), At: c.GetCreatedAt().Time}
	source.Anchor = lines{c.GetStartLine(), c.GetLine(), c.GetOriginalStartLine(), c.GetOriginalLine()}.anchor(c.GetPath(), c.GetSide())
	source.Anchor.ReplyTo = c.GetInReplyTo()
	return newPost(source, number(c.GetPullRequestURL()), c.GetUser(), c.GetAuthorAssociation(), c.GetBody())
}

// lines are those of a line comment: in the current diff, if it is still there, and in the one that it was written on.
type lines struct{ StartLine, Line, OriginalStartLine, OriginalLine int }

func (l lines) anchor(path, side string) request.Anchor {
	a := request.Anchor{Path: path, First: cmp.Or(l.StartLine, l.Line), Last: l.Line, Removed: side == "LEFT"}
	if l.Line == 0 && l.OriginalLine != 0 {
		a.First, a.Last, a.Outdated = cmp.Or(l.OriginalStartLine, l.OriginalLine), l.OriginalLine, true
	}
	return a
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
	if issue.IsPullRequest() {
		thread.Kind = request.PullRequest
	}
	posts, err := r.Replies(ctx, thread, since)
	if err == nil && thread.Kind == request.PullRequest {
		var onLines []Post
		onLines, err = r.lineComments(ctx, number, since, posts)
		posts = append(posts, onLines...)
	}
	posts = slices.Insert(posts, 0, description(issue))
	posts = slices.DeleteFunc(posts, func(p Post) bool { return p.Draft || p.At.Before(since) })
	slices.SortStableFunc(posts, func(a, b Post) int { return a.At.Compare(b.At) })
	return thread, posts, err
}

// Replies returns the posts of the kinds that the bot writes: the comments
// updated since, and all of a pull request's reviews.
func (r *Repo) Replies(ctx context.Context, thread request.Thread, since time.Time) (posts []Post, err error) {
	comments, err := listAll[*github.IssueComment](ctx, r.client, r.path("issues/%d/comments", thread.Number), since)
	for _, c := range comments {
		posts = append(posts, comment(c))
	}
	if err != nil || thread.Kind != request.PullRequest {
		return posts, err
	}
	reviews, err := r.Reviews(ctx, thread.Number)
	return append(posts, reviews...), err
}

// Reviews returns all of a pull request's reviews.
func (r *Repo) Reviews(ctx context.Context, pull int) (posts []Post, err error) {
	reviews, err := listAll[*github.PullRequestReview](ctx, r.client, r.path("pulls/%d/reviews", pull), time.Time{})
	for _, v := range reviews {
		source := request.Source{Kind: request.ReviewBody, ID: v.GetID(), NodeID: v.GetNodeID(), URL: v.GetHTMLURL(), At: v.GetSubmittedAt().Time}
		post := newPost(source, pull, v.GetUser(), v.GetAuthorAssociation(), v.GetBody())
		post.Draft = v.GetState() == "PENDING"
		posts = append(posts, post)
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
		post := lineComment(c)
		if post.Draft = review.Draft; review.At.After(post.At) {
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
