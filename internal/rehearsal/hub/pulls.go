package hub

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
)

func (c *call) createPull(form threadForm) answer {
	body, refusal, ok := form.check()
	if !ok {
		return refusal
	}
	t := Thread{Repository: c.repository, Title: *form.Title, HeadRepository: c.repository, HeadBranch: form.Head, BaseBranch: form.Base}
	if owner, branch, named := strings.Cut(form.Head, ":"); named {
		t.HeadBranch, t.HeadRepository = branch, find(c.repositories, func(r *Repository) bool {
			return r.Owner.Login == owner && (r == c.repository || r.Parent == c.repository)
		})
	}
	if t.HeadRepository == nil {
		return invalid("head is invalid")
	}
	ctx, ref := c.request.Context(), PullRef(len(c.repository.Threads)+1)
	var err error
	if t.Base, err = c.repository.Git.Run(ctx, "rev-parse", "--verify", "refs/heads/"+t.BaseBranch); err != nil {
		return invalid("base is invalid")
	}
	if _, err = c.repository.Git.Run(ctx, "fetch", "--quiet", t.HeadRepository.Git.GitDir, "+refs/heads/"+t.HeadBranch+":"+ref); err == nil {
		t.Head, err = c.repository.Git.Run(ctx, "rev-parse", ref)
	}
	if err != nil {
		return invalid("head is invalid")
	}
	return answer{http.StatusCreated, c.pullView(c.open(t, c.user, body))}
}

// PullRef is where a pull request's head is kept.
func PullRef(number int) string { return fmt.Sprintf("refs/pull/%d/head", number) }

func (c *call) getPull() answer { return answer{http.StatusOK, c.pullView(c.thread)} }

type lineForm struct {
	Anchor
	Body   string
	Commit string `json:"commit_id"`
}

type reviewForm struct {
	Body     *string
	Event    string
	Commit   string `json:"commit_id"`
	Comments []lineForm
}

var reviewStates = map[string]string{"": "PENDING", "COMMENT": "COMMENTED", "APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED"}

func (c *call) createReview(form reviewForm) answer {
	review := &Post{Kind: Review, Thread: c.thread, Author: c.user, State: "PENDING", Commit: cmp.Or(form.Commit, c.thread.Head)}
	if form.Body != nil {
		review.Body = *form.Body
	}
	if reviewStates[form.Event] == "" {
		return invalid("event is not a valid value")
	}
	if refusal, ok := checkBody(review.Body, form.Event == "COMMENT" && len(form.Comments) == 0); !ok {
		return refusal
	}
	if find(c.posts, func(p *Post) bool { return p.Kind == Review && p.pending() && c.sees(p) }) != nil {
		return invalid("User can only have one pending review per pull request")
	}
	if !c.hasCommit(review.Commit) {
		return invalid("The commitOID is not part of the pull request")
	}
	for i := range form.Comments {
		comment := &form.Comments[i]
		if refusal, ok := checkBody(comment.Body, true); !ok {
			return refusal
		}
		if comment.Side = cmp.Or(comment.Side, "RIGHT"); !c.inDiff(review.Commit, comment.Anchor) {
			return invalid("Line could not be resolved") // it does not say which
		}
	}
	c.post = c.add(review)
	for _, comment := range form.Comments {
		c.add(&Post{Kind: LineComment, Thread: c.thread, Author: c.user, Body: comment.Body, Commit: review.Commit, Review: review, Anchor: comment.Anchor})
	}
	if form.Event == "" {
		return c.getPost()
	}
	return c.submitReview(reviewForm{Event: form.Event})
}

func (c *call) hasCommit(commit string) bool {
	if c.repository.Refs != nil {
		return commit == c.thread.Head
	}
	_, err := c.repository.Git.Run(c.request.Context(), "cat-file", "-e", "--end-of-options", commit+"^{commit}")
	return err == nil
}

// submitReview leaves the time of a drafted line comment as it was, and
// "updates" it without an edit.
func (c *call) submitReview(form reviewForm) answer {
	if !c.post.pending() || form.Event == "" || reviewStates[form.Event] == "" {
		return invalid("Could not submit the review")
	}
	if c.post.State, c.post.SubmittedAt = reviewStates[form.Event], c.now(); form.Body != nil {
		c.post.Body = *form.Body
	}
	for _, p := range c.posts {
		if p == c.post || p.Review == c.post {
			p.UpdatedAt = c.now()
			c.announce(p)
		}
	}
	return c.getPost()
}

func (c *call) deleteReview() answer {
	if !c.post.pending() {
		return invalid("Can not delete a non-pending pull request review")
	}
	c.deletePost()
	return c.getPost()
}

// createLineComment wraps the comment in a review with no body, as GitHub does.
func (c *call) createLineComment(form lineForm) answer {
	if made := c.createReview(reviewForm{Event: "COMMENT", Commit: form.Commit, Comments: []lineForm{form}}); made.status != http.StatusOK {
		return made
	}
	return answer{http.StatusCreated, c.postView(c.posts[len(c.posts)-1])}
}

// inDiff reports whether an anchor lies within one hunk of the pull request's
// diff at a commit.
func (c *call) inDiff(commit string, a Anchor) bool {
	first := cmp.Or(a.StartLine, a.Line)
	if a.Line <= 0 || (a.StartLine != 0 && a.StartLine >= a.Line) {
		return false
	}
	ctx, changes := c.request.Context(), c.thread.Base+"..."+commit
	paths := []string{a.Path}
	renames, _ := c.repository.Git.Run(ctx, "diff", "-M", "-z", "--name-status", "--diff-filter=R", changes)
	for fields := strings.Split(renames, "\x00"); len(fields) > 3; fields = fields[3:] {
		if fields[1] == a.Path {
			return false
		} else if fields[2] == a.Path {
			paths = append(paths, fields[1])
		}
	}
	diff, _ := c.repository.Git.Run(ctx, append([]string{"diff", "-M", changes, "--"}, paths...)...)
	for line := range strings.Lines(diff) {
		if !strings.HasPrefix(line, "@@ ") {
			continue
		}
		side := strings.Fields(line)[2]
		if a.Side == "LEFT" {
			side = strings.Fields(line)[1]
		}
		start, length := 0, 1
		_, _ = fmt.Sscanf(side[1:], "%d,%d", &start, &length) // a length of 1 is left out
		if start <= first && a.Line < start+length {
			return true
		}
	}
	return false
}

// MoveReviews gives a thread's reviews another commit, as a force-push can.
func (h *Hub) MoveReviews(t *Thread, commit string) {
	h.Change(func() {
		for _, p := range h.posts {
			if p.Thread == t && p.Kind == Review {
				p.Commit = commit
			}
		}
	})
}
