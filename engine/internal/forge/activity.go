package forge

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/google/go-github/v66/github"

	"github.com/minion-appliance/minion/engine/internal/request"
)

// Activity is what a repository's list of threads shows. GitHub moves a thread
// to the front of it for every kind of post.
type Activity struct {
	Modified bool // false if nothing has changed since the tag
	ETag     string
	At       time.Time // by GitHub's clock
	Newest   time.Time // the latest update, or zero if there is none since
	// Descriptions are those of the threads that were updated.
	Descriptions []Post
	Pulls        []int // those of them that are pull requests
}

// Activity lists the threads that were updated at or after since. Its URL is
// always the same, so an idle repository costs nothing.
func (c *Client) Activity(ctx context.Context, name string, since time.Time, etag string) (Activity, error) {
	if !request.IsRepositoryName(name) {
		return Activity{}, fmt.Errorf("%q is not a repository", name)
	}
	ask := call{method: http.MethodGet, path: "repos/" + name + "/issues?state=all&sort=updated&direction=desc&per_page=100", header: unless(etag)}
	issues, header, err := listUntil(ctx, c, ask, func(all []*github.Issue) bool { return all[len(all)-1].GetUpdatedAt().Before(since) })
	if Status(err) == http.StatusNotModified {
		return Activity{}, nil
	}
	a := Activity{Modified: true, ETag: header.Get("ETag"), At: serverTime(header, time.Now())}
	for _, issue := range issues {
		updated := issue.GetUpdatedAt().Time
		if updated.Before(since) {
			continue
		}
		if a.Descriptions = append(a.Descriptions, description(issue)); issue.IsPullRequest() {
			a.Pulls = append(a.Pulls, issue.GetNumber())
		}
		if updated.After(a.Newest) {
			a.Newest = updated
		}
	}
	return a, err
}

// Comments returns the repository's comments that were updated at or after
// since, a hundred for each request. A line comment bears the time of its
// update, since it may have been drafted long before anyone could see it.
func (r *Repo) Comments(ctx context.Context, since time.Time, onLinesToo bool) (posts []Post, err error) {
	comments, err := listAll[*github.IssueComment](ctx, r.client, r.path("issues/comments"), since)
	for _, c := range comments {
		posts = append(posts, comment(c))
	}
	if err != nil || !onLinesToo {
		return posts, err
	}
	lines, err := listAll[*github.PullRequestComment](ctx, r.client, r.path("pulls/comments"), since)
	for _, c := range lines {
		post := lineComment(c)
		post.At = c.GetUpdatedAt().Time
		posts = append(posts, post)
	}
	return posts, err
}
