package hub

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A notice is one user's notification. There is one for a thread, not for each post.
type notice struct {
	id        int64
	user      *User
	thread    *Thread
	reason    string
	updatedAt time.Time
}

type watch struct {
	user   *User
	thread *Thread
}

var mentionPattern = regexp.MustCompile(`(?:^|\W)@([\w-]+)`)

// announce notifies those whom a post mentions and those who take part in its thread.
func (h *Hub) announce(p *Post) {
	p.Thread.UpdatedAt = h.now()
	var named []string
	for _, m := range mentionPattern.FindAllStringSubmatch(p.Body, -1) {
		named = append(named, strings.ToLower(m[1]))
	}
	takePart := map[*User]bool{}
	for _, other := range p.Thread.posts {
		takePart[other.Author] = true
	}
	for _, u := range h.users {
		mentioned, wrote, at := slices.Contains(named, strings.ToLower(u.Login)), takePart[u], p.UpdatedAt
		if u == p.Author || p.Thread.Repository.role(u) == "" || u.Unnotified || (!mentioned && !wrote && h.noticed[watch{u, p.Thread}] == nil) {
			continue
		}
		deliver := func() {
			n := h.noticed[watch{u, p.Thread}]
			if n == nil {
				n = &notice{id: h.nextID(), user: u, thread: p.Thread, reason: "comment"}
				h.notices, h.noticed[watch{u, p.Thread}] = append(h.notices, n), n
			}
			if at.After(n.updatedAt) {
				n.updatedAt = at
			}
			if mentioned {
				n.reason = "mention"
			}
		}
		if h.held != nil {
			h.held = append(h.held, deliver)
		} else {
			deliver()
		}
	}
}

// HoldNotifications keeps notifications back until deliver is called. They
// then bear the times of their posts.
func (h *Hub) HoldNotifications() (deliver func()) {
	h.Change(func() { h.held = []func(){} })
	return func() {
		h.Change(func() {
			for _, f := range h.held {
				f()
			}
			h.held = nil
		})
	}
}

// RepeatNotifications makes each look new, though nothing has happened.
func (h *Hub) RepeatNotifications() {
	h.Change(func() {
		for _, n := range h.notices {
			n.updatedAt = h.now()
		}
	})
}

func (c *call) notifications() answer {
	if c.user.Scopes == "" {
		return problem(http.StatusForbidden, "Resource not accessible by personal access token")
	}
	c.header.Set("X-Poll-Interval", strconv.Itoa(c.pollSeconds))
	c.header.Set("ETag", `W/""`)
	notices := slices.DeleteFunc(slices.Clone(c.notices), func(n *notice) bool { return n.user != c.user })
	slices.SortStableFunc(notices, func(a, b *notice) int { return b.updatedAt.Compare(a.updatedAt) })
	if len(notices) > 0 {
		c.header.Set("Last-Modified", notices[0].updatedAt.Format(http.TimeFormat))
		if seen, err := http.ParseTime(c.request.Header.Get("If-Modified-Since")); err == nil && !notices[0].updatedAt.After(seen) {
			return answer{status: http.StatusNotModified}
		}
	}
	since := c.since()
	return page(c, slices.DeleteFunc(notices, func(n *notice) bool { return !n.updatedAt.After(since) }), 50, c.noticeView)
}
