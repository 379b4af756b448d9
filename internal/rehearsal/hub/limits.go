package hub

import (
	"bytes"
	"net/http"
	"strconv"
	"time"
)

// Limits are GitHub's rate limits for each user. A Hub has none at first.
type Limits struct {
	// Requests is for an hour, of REST and of GraphQL each. A 304 is free.
	Requests int
	// These count the posts and reactions that are made.
	WritesPerMinute, WritesPerHour int
}

// GitHubs are the limits that GitHub documents.
var GitHubs = Limits{Requests: 5000, WritesPerMinute: 80, WritesPerHour: 500}

type meters struct {
	Limits
	windows map[account]*window
	writes  map[*User][]time.Time
}

// An account is one user's budget for REST, or for GraphQL.
type account struct {
	user     *User
	resource string
}

type window struct {
	reset time.Time
	used  int
}

// SetLimits has the Hub enforce and state rate limits.
func (h *Hub) SetLimits(l Limits) {
	h.Change(func() { h.meters = meters{l, map[account]*window{}, map[*User][]time.Time{}} })
}

func (c *call) window() *window {
	a := account{c.user, "core"}
	if c.request.URL.Path == "/graphql" {
		a.resource = "graphql"
	}
	c.header.Set("X-RateLimit-Resource", a.resource)
	if w := c.meters.windows[a]; w == nil || !c.now().Before(w.reset) {
		c.meters.windows[a] = &window{reset: c.now().Add(time.Hour)}
	}
	return c.meters.windows[a]
}

// Throttle has new posts refused for a while with the 422 that GitHub gives to those who post too fast.
func (h *Hub) Throttle(d time.Duration) { h.Change(func() { h.throttled = h.now().Add(d) }) }

// limit refuses a request that is over a limit.
func (c *call) limit() (refusal answer, limited bool) {
	m, isGraphQL := &c.meters, c.request.URL.Path == "/graphql"
	isWrite := c.request.Method == http.MethodPost && (!isGraphQL || bytes.Contains(c.sent, []byte("mutation")))
	switch {
	case isWrite && !isGraphQL && c.now().Before(c.throttled):
		return answer{http.StatusUnprocessableEntity, view{
			"message": "Validation Failed", "errors": []view{{"resource": "IssueComment", "code": "abuse", "field": "base", "message": "was submitted too quickly"}},
		}}, true
	case m.Requests == 0:
		return answer{}, false
	case c.window().used >= m.Requests && isGraphQL:
		return answer{http.StatusOK, view{"errors": []view{{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}}}}, true
	case c.window().used >= m.Requests:
		return problem(http.StatusForbidden, "API rate limit exceeded"), true
	case !isWrite:
		return answer{}, false
	}
	writes := m.writes[c.user]
	over := func(most int, within time.Duration) bool {
		return len(writes) >= most && c.now().Sub(writes[len(writes)-most]) < within
	}
	if over(m.WritesPerMinute, time.Minute) || over(m.WritesPerHour, time.Hour) {
		return problem(http.StatusForbidden, "You have exceeded a secondary rate limit."), true
	}
	m.writes[c.user] = append(writes, c.now())
	return answer{}, false
}

// charge counts a request, and states what is left.
func (c *call) charge(status int) {
	if c.meters.Requests == 0 || c.user == nil {
		return
	}
	w := c.window()
	if status != http.StatusNotModified {
		w.used++
	}
	c.header.Set("X-RateLimit-Limit", strconv.Itoa(c.meters.Requests))
	c.header.Set("X-RateLimit-Remaining", strconv.Itoa(max(0, c.meters.Requests-w.used)))
	c.header.Set("X-RateLimit-Reset", strconv.FormatInt(w.reset.Unix(), 10))
}
