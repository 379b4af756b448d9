package forge

import (
	"context"
	"net/http"
	"path"
	"strconv"
	"time"

	"github.com/google/go-github/v66/github"
)

// A Notice says that something happened in a thread. It does not say what.
type Notice struct {
	RepositoryID   int64
	RepositoryName string
	Thread         int
	UpdatedAt      time.Time
}

// A Feed is one poll of the bot's notifications.
type Feed struct {
	Notices  []Notice
	Modified bool      // false if nothing has changed since the validator
	At       time.Time // by GitHub's clock, in whole seconds
	Interval time.Duration
	// Validator makes the next poll conditional. It is empty if a change within
	// the same second could hide behind it.
	Validator string
}

// maxNotices bounds what a flood of mentions can make one poll cost.
const maxNotices = 500

// Notifications polls the account's notifications, read or not, newest first.
// It asks for no page beyond the one that reaches back to enough.
func (c *Client) Notifications(ctx context.Context, since, enough time.Time, validator string) (Feed, error) {
	poll := call{method: http.MethodGet, path: "notifications?all=true&participating=true&per_page=50" + sinceQuery(since)}
	if validator != "" {
		poll.header = http.Header{"If-Modified-Since": {validator}} // the ETag here is a constant
	}
	threads, header, err := listUntil(ctx, c, poll, func(all []*github.Notification) bool {
		return len(all) >= maxNotices || all[len(all)-1].GetUpdatedAt().Before(enough)
	})
	feed := Feed{At: serverTime(header, time.Now().Truncate(time.Second)), Interval: time.Minute, Validator: validator}
	if seconds, err := strconv.Atoi(header.Get("X-Poll-Interval")); err == nil {
		feed.Interval = time.Duration(min(seconds, 3600)) * time.Second
	}
	if Status(err) == http.StatusNotModified {
		return feed, nil
	}
	feed.Modified, feed.Validator = true, ""
	if modified, err := http.ParseTime(header.Get("Last-Modified")); err == nil && modified.Before(feed.At) {
		feed.Validator = header.Get("Last-Modified")
	}
	for _, thread := range threads {
		subject := thread.GetSubject()
		number, _ := strconv.Atoi(path.Base(subject.GetURL()))
		if kind := subject.GetType(); number > 0 && (kind == "Issue" || kind == "PullRequest") {
			repository := thread.GetRepository()
			feed.Notices = append(feed.Notices, Notice{repository.GetID(), repository.GetFullName(), number, thread.GetUpdatedAt().Time})
		}
	}
	return feed, err
}
