package hub

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"
)

const maxBodyCharacters = 65536

// checkBody returns what is wrong with a post's text, if anything.
func checkBody(body string, required bool) (answer, bool) {
	switch {
	case required && strings.TrimSpace(body) == "":
		return invalid("Body cannot be blank"), false
	case utf8.RuneCountInString(body) > maxBodyCharacters:
		return invalid("Body is too long (maximum is 65536 characters)"), false
	}
	return answer{}, true
}

var (
	forbidden = problem(http.StatusForbidden, "Must have admin rights to Repository.")
	locked    = problem(http.StatusForbidden, "The issue is locked.")
)

// mayChange is true for anyone who can write, whoever's post it is.
func (c *call) mayChange() bool { return c.post.Author == c.user || c.repository.writable(c.user) }

func (c *call) listIssues() answer {
	state := cmp.Or(c.request.URL.Query().Get("state"), "open")
	threads := slices.DeleteFunc(slices.Clone(c.repository.Threads), func(t *Thread) bool {
		return t.UpdatedAt.Before(c.since()) || (state != "all" && state != t.state())
	})
	if c.sortsByUpdate() {
		slices.SortStableFunc(threads, func(a, b *Thread) int { return a.UpdatedAt.Compare(b.UpdatedAt) })
	}
	if c.request.URL.Query().Get("direction") != "asc" {
		slices.Reverse(threads)
	}
	return page(c, threads, 100, c.issueView)
}

func (c *call) sortsByUpdate() bool { return c.request.URL.Query().Get("sort") == "updated" }

func (t *Thread) state() string {
	if t.Closed {
		return "closed"
	}
	return "open"
}

type threadForm struct {
	Title, Body, State *string
	Labels             []string
	Head, Base         string
}

// check returns what is wrong with a new thread, and its description.
func (f threadForm) check() (body string, refusal answer, ok bool) {
	if f.Title == nil || strings.TrimSpace(*f.Title) == "" {
		return "", invalid("title is missing"), false
	}
	if f.Body != nil {
		body = *f.Body
	}
	refusal, ok = checkBody(body, false)
	return body, refusal, ok
}

func (c *call) createIssue(form threadForm) answer {
	body, refusal, ok := form.check()
	if !ok {
		return refusal
	}
	return answer{http.StatusCreated, c.issueView(c.open(Thread{Repository: c.repository, Title: *form.Title, Labels: form.Labels}, c.user, body))}
}

func (c *call) getIssue() answer { return answer{http.StatusOK, c.issueView(c.thread)} }

func editThread(show func(*call) answer) func(*call, threadForm) answer {
	return func(c *call, form threadForm) answer {
		if !c.mayChange() {
			return forbidden
		}
		if form.Body != nil {
			if refusal, ok := checkBody(*form.Body, false); !ok {
				return refusal
			}
			c.edit(c.post, *form.Body)
		}
		if form.Title != nil {
			c.thread.Title, c.thread.RenamedAt = *form.Title, c.now()
		}
		if form.State != nil {
			c.thread.Closed = *form.State == "closed"
		}
		if form.Labels != nil {
			c.thread.Labels = form.Labels
		}
		c.thread.UpdatedAt = c.now()
		return show(c)
	}
}

func listPosts(kind Kind) func(*call) answer {
	return func(c *call) answer {
		posts, since := c.posts, c.since()
		if c.thread != nil {
			posts = c.thread.posts
		}
		posts = slices.DeleteFunc(slices.Clone(posts), func(p *Post) bool {
			if c.post != nil && c.post.Kind == Review {
				return p.Review != c.post
			}
			return p.Kind != kind || !c.sees(p) || (kind != Review && (p.pending() || p.UpdatedAt.Before(since)))
		})
		if c.sortsByUpdate() {
			slices.SortStableFunc(posts, func(a, b *Post) int { return a.UpdatedAt.Compare(b.UpdatedAt) })
		}
		if c.request.URL.Query().Get("direction") == "desc" {
			slices.Reverse(posts)
		}
		return page(c, posts, 100, c.postView)
	}
}

type bodyForm struct{ Body string }

func (c *call) createComment(form bodyForm) answer {
	if refusal, ok := checkBody(form.Body, true); !ok {
		return refusal
	}
	if c.thread.Locked && !c.repository.writable(c.user) {
		return locked
	}
	return answer{http.StatusCreated, c.postView(c.add(&Post{Kind: Comment, Thread: c.thread, Author: c.user, Body: form.Body}))}
}

func (c *call) getPost() answer { return answer{http.StatusOK, c.postView(c.post)} }

func (c *call) editPost(form bodyForm) answer {
	if !c.mayChange() {
		return forbidden
	}
	if refusal, ok := checkBody(form.Body, true); !ok {
		return refusal
	}
	c.edit(c.post, form.Body)
	return c.getPost()
}

func (c *call) deletePost() answer {
	if !c.mayChange() {
		return forbidden
	}
	c.remove(c.post)
	return answer{status: http.StatusNoContent}
}

func (c *call) listReactions() answer { return page(c, c.post.Reactions, 100, c.reactionView) }

func (c *call) addReaction(form struct{ Content string }) answer {
	if !slices.Contains(strings.Fields("+1 -1 laugh confused heart hooray rocket eyes"), form.Content) {
		return invalid("content is not a valid value")
	}
	if c.post.Thread.Locked {
		return locked
	}
	for _, r := range c.post.Reactions {
		if r.User == c.user && r.Content == form.Content {
			return answer{http.StatusOK, c.reactionView(r)}
		}
	}
	reaction := Reaction{c.nextID(), c.user, form.Content, c.now()}
	c.post.Reactions = append(c.post.Reactions, reaction)
	return answer{http.StatusCreated, c.reactionView(reaction)}
}
