package hub

import (
	"cmp"
	"net/http"
	"strconv"
)

func (c *call) replyToLineComment(form bodyForm) answer {
	if refusal, ok := checkBody(form.Body, true); !ok {
		return refusal
	}
	review := c.add(&Post{Kind: Review, Thread: c.thread, Author: c.user, State: "COMMENTED", SubmittedAt: c.now(), Commit: c.post.Commit})
	reply := &Post{Kind: LineComment, Thread: c.thread, Author: c.user, Body: form.Body, Commit: c.post.Commit, Review: review, Anchor: c.post.Anchor, ReplyTo: cmp.Or(c.post.ReplyTo, c.post)}
	return answer{http.StatusCreated, c.postView(c.add(reply))}
}

// reviewThreads answers with two at a time, so that a client must page.
func (c *call) reviewThreads(pull *Thread, after string) view {
	var threads []view
	for _, first := range pull.posts {
		if first.Kind != LineComment || first.ReplyTo != nil || !c.sees(first) {
			continue
		}
		var comments []view
		for _, p := range pull.posts {
			if p == first || p.ReplyTo == first {
				comments = append(comments, nodeView(p).and(view{"url": c.textView(p)["html_url"], "publishedAt": cmp.Or(p.Review.SubmittedAt, p.CreatedAt)}))
			}
		}
		threads = append(threads, view{"isResolved": first.Resolved, "path": first.Path, "line": orNull(first.Line), "diffSide": first.Side, "comments": view{"nodes": comments}})
	}
	from, _ := strconv.Atoi(after) // at first there is none
	from, to := min(max(0, from), len(threads)), min(max(0, from)+2, len(threads))
	return view{"reviewThreads": view{"nodes": threads[from:to], "pageInfo": view{"hasNextPage": to < len(threads), "endCursor": strconv.Itoa(to)}}}
}
