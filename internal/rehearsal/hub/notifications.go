package hub

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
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

// announce notifies those whom a post mentions and those who take part in its thread.
func (h *Hub) announce(p *Post) {
	p.Thread.UpdatedAt = h.now()
	for _, u := range h.users {
		mentioned := regexp.MustCompile(`(?i)(^|\W)@` + regexp.QuoteMeta(u.Login) + `($|[^\w-])`).MatchString(p.Body)
		wrote := slices.ContainsFunc(h.posts, func(other *Post) bool { return other.Thread == p.Thread && other.Author == u })
		if u == p.Author || p.Thread.Repository.role(u) == "" {
			continue
		}
		deliver := func() {
			n := find(h.notices, func(n *notice) bool { return n.user == u && n.thread == p.Thread })
			if n == nil && (mentioned || wrote) {
				n = &notice{id: h.nextID(), user: u, thread: p.Thread, reason: "comment"}
				h.notices = append(h.notices, n)
			}
			if n != nil {
				if n.updatedAt = p.UpdatedAt; mentioned {
					n.reason = "mention"
				}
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
	return page(c, slices.DeleteFunc(notices, func(n *notice) bool { return !n.updatedAt.After(c.since()) }), 50, c.noticeView)
}
