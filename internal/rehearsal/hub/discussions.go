package hub

import (
	"cmp"
	"net/http"
	"regexp"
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
func (c *call) reviewThreads(pull *Thread, form graphQLForm) view {
	var threads []view
	for _, first := range pull.posts {
		if first.Kind == LineComment && first.ReplyTo == nil && c.sees(first) {
			threads = append(threads, c.reviewThreadView(first, form.Query))
		}
	}
	from, _ := strconv.Atoi(form.Variables.After) // at first there is none
	from, to := min(max(0, from), len(threads)), min(max(0, from)+2, len(threads))
	return view{"reviewThreads": view{"nodes": threads[from:to], "pageInfo": view{"hasNextPage": to < len(threads), "endCursor": strconv.Itoa(to)}}}
}

// commentsField matches a query's field for the comments of a review thread, which may have an alias.
var commentsField = regexp.MustCompile(`(?:(\w+):)?comments\((first|last):(\d+)\)`)

func (c *call) reviewThreadView(first *Post, query string) view {
	var comments []view
	for _, p := range first.Thread.posts {
		if p == first || p.ReplyTo == first {
			comments = append(comments, nodeView(p, query).and(view{"url": c.textView(p)["html_url"], "publishedAt": cmp.Or(p.Review.SubmittedAt, p.CreatedAt)}))
		}
	}
	thread := view{
		"isResolved": first.Resolved, "isOutdated": first.Outdated, "path": first.Path, "diffSide": first.Side,
		"line": nil, "startLine": nil, "originalLine": orNull(first.Line), "originalStartLine": orNull(first.StartLine),
	}
	if !first.Outdated {
		thread.and(view{"line": orNull(first.Line), "startLine": orNull(first.StartLine)})
	}
	for _, field := range commentsField.FindAllStringSubmatch(query, -1) {
		most, _ := strconv.Atoi(field[3])
		nodes := comments[:min(most, len(comments))]
		if field[2] == "last" {
			nodes = comments[max(0, len(comments)-most):]
		}
		thread[cmp.Or(field[1], "comments")] = view{"nodes": nodes}
	}
	return thread
}
