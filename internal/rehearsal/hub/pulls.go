package hub

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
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
		comment.Side = cmp.Or(comment.Side, "RIGHT")
		// Neither refusal says which comment is meant.
		switch diff := c.fileDiff(review.Commit, comment.Path); {
		case len(diff) > maxDiffBytes || strings.Count(diff, "\n") > maxDiffLines:
			return invalid("Pull request review thread path diff too large")
		case !comment.within(diff):
			return invalid("Line could not be resolved")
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

// GitHub shows no more than this of one file's diff.
const maxDiffBytes, maxDiffLines = 500_000, 20_000

// fileDiff returns one file's part of the pull request's diff at a commit. A renamed file has only its new name.
func (c *call) fileDiff(commit, path string) string {
	ctx, changes := c.request.Context(), c.thread.Base+"..."+commit
	paths := []string{path}
	renames, _ := c.repository.Git.Run(ctx, "diff", "-M", "-z", "--name-status", "--diff-filter=R", changes)
	for fields := strings.Split(renames, "\x00"); len(fields) > 3; fields = fields[3:] {
		if fields[1] == path {
			return ""
		} else if fields[2] == path {
			paths = append(paths, fields[1])
		}
	}
	diff, _ := c.repository.Git.Run(ctx, append([]string{"diff", "-M", changes, "--"}, paths...)...)
	return diff
}

// within reports whether both ends of an anchor lie in one hunk of a diff.
// Removed lines are on the left; added and unchanged ones are on the right.
func (a Anchor) within(diff string) bool {
	if a.StartLine != 0 && a.StartLine >= a.Line {
		return false
	}
	for _, hunk := range strings.Split(diff, "\n@@ ")[1:] {
		header, lines, _ := strings.Cut(hunk, "\n")
		var left, right int
		_, _ = fmt.Sscanf(strings.Fields(header)[0], "-%d", &left)
		_, _ = fmt.Sscanf(strings.Fields(header)[1], "+%d", &right)
		shown := map[string][]int{}
		for line := range strings.Lines(lines) {
			switch line[0] {
			case '-':
				shown["LEFT"] = append(shown["LEFT"], left)
				left++
			case ' ':
				left++
				fallthrough
			case '+':
				shown["RIGHT"] = append(shown["RIGHT"], right)
				right++
			}
		}
		if slices.Contains(shown[a.Side], a.Line) && slices.Contains(shown[a.Side], cmp.Or(a.StartLine, a.Line)) {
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
