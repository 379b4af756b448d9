package forge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/expect"
)

// serve returns a repository whose GitHub is handler, and how often that was asked.
func serve(t *testing.T, handler http.HandlerFunc) (*Repo, *atomic.Int32) {
	t.Helper()
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { asked.Add(1); handler(w, r) }))
	t.Cleanup(server.Close)
	c, err := New(server.URL+"/api/v3/", http.DefaultTransport, func(context.Context) (string, error) { return "token", nil })
	expect.NoError(t, err)
	return &Repo{client: c, Repository: request.Repository{Name: "acme/widgets"}}, &asked
}

func answering(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func failure(t *testing.T, err error) *Error {
	t.Helper()
	e, ok := errors.AsType[*Error](err)
	if !ok {
		t.Fatalf("got %v, want a failed request", err)
	}
	return e
}

func TestTokenGoesToNoOtherOrigin(t *testing.T) {
	other, reached := serve(t, answering(200, "[]"))
	elsewhere := other.client.base.String()
	for _, handler := range []http.HandlerFunc{answering(301, "", "Location", elsewhere), answering(200, "[]", "Link", "<"+elsewhere+`>; rel="next"`)} {
		repo, _ := serve(t, handler)
		_, err := repo.Replies(t.Context(), request.Thread{Number: 1}, time.Time{})
		expect.Error(t, err, "GitHub GET")
	}
	expect.Equal(t, "requests to the other origin", reached.Load(), 0)
}

func TestWriteIsSentOnceAndJudged(t *testing.T) {
	for name, c := range map[string]struct {
		handler  http.HandlerFunc
		rejected bool
	}{
		"302":            {answering(302, "", "Location", "/api/v3/x"), true},
		"307":            {answering(307, "", "Location", "/api/v3/x"), true},
		"404":            {answering(404, ""), true},
		"429":            {answering(429, ""), true},
		"408":            {answering(408, ""), false},
		"422":            {answering(422, ""), false},
		"502":            {answering(502, "<html>"), false},
		"an empty 201":   {answering(201, ""), false},
		"a 201 of {}":    {answering(201, "{}"), false},
		"a dropped line": {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, false},
	} {
		repo, asked := serve(t, c.handler)
		_, err := repo.Comment(t.Context(), 1, "text")
		expect.Equal(t, name+" is a certain rejection", failure(t, err).Rejected(), c.rejected)
		expect.Equal(t, name+" requests", asked.Load(), 1)
	}
}

func TestRateLimitsAreWaitedOutForAsLongAsGitHubAsks(t *testing.T) {
	theirs := time.Now().Add(-time.Hour) // their clock is behind
	reset := []string{"Date", theirs.UTC().Format(http.TimeFormat), "X-RateLimit-Reset", strconv.FormatInt(theirs.Unix()+1800, 10)}
	secondary := `{"message":"You have exceeded a secondary rate limit","documentation_url":"https://docs.github.com/rest#secondary-rate-limits"}`
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		minutes float64
	}{
		"Retry-After":     {answering(429, "", "Retry-After", "300"), 5},
		"primary":         {answering(403, "", append(reset, "X-RateLimit-Remaining", "0")...), 30},
		"secondary":       {answering(403, secondary, append(reset, "X-RateLimit-Remaining", "9")...), 1},
		"a bare 429":      {answering(429, ""), 1},
		"a plain refusal": {answering(403, `{"message":"No"}`), 0},
	} {
		repo, asked := serve(t, c.handler)
		_, err := repo.client.Self(t.Context())
		expect.Equal(t, name, max(0, time.Until(failure(t, err).RetryAt).Round(time.Minute).Minutes()), c.minutes)
		_, _ = repo.client.Self(t.Context())
		expect.Equal(t, name+": asked again at once", asked.Load() == 2, c.minutes == 0)

		clear(repo.client.pace.limits)
		before := asked.Load()
		_, _ = repo.client.Self(t.Context())
		expect.Equal(t, name+": asked when the wait is over", asked.Load(), before+1)
	}
}

func TestListFollowsCursorLinksPastShortPages(t *testing.T) {
	repo, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("after") {
			answering(200, `[{"id":2,"user":null,"body":null}]`)(w, r)
			return
		}
		expect.Equal(t, "since", r.URL.Query().Get("since"), "2026-01-01T09:59:59Z")
		answering(200, `[{"id":1}]`, "Link", fmt.Sprintf(`<http://%s/api/v3/repositories/1/x?after=c>; rel="next"`, r.Host))(w, r)
	})
	posts, err := repo.Replies(t.Context(), request.Thread{Number: 1}, time.Date(2026, 1, 1, 12, 0, 0, 5, time.FixedZone("", 7200)))
	expect.NoError(t, err)
	expect.Equal(t, "posts", len(posts), 2)
}

func TestNamesCannotLeaveTheirPath(t *testing.T) {
	repo, asked := serve(t, func(w http.ResponseWriter, r *http.Request) {
		expect.Contains(t, r.URL.EscapedPath(), "/api/v3/repos/acme/widgets/collaborators/")
		answering(404, "")(w, r)
	})
	_, err := repo.client.Repo(t.Context(), "acme/r/../../../user")
	expect.Error(t, err, "owner/name")
	expect.Equal(t, "requests", asked.Load(), 0)
	_, err = repo.Grant(t.Context(), "../../../../user")
	expect.NoError(t, err)
}

func TestNullNodeIsNeverUnedited(t *testing.T) {
	for body, gone := range map[string]bool{
		`{"data":{"nodes":[null]},"errors":[{"type":"NOT_FOUND"}]}`: true,
		`{"data":{"nodes":[null]}}`:                                 false,
		`{"data":null,"errors":[{"type":"RATE_LIMITED"}]}`:          false,
		`{"data":{"nodes":[{"body":"x"}]},"errors":[{"type":"X"}]}`: false,
	} {
		repo, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
			expect.Equal(t, "path", r.URL.Path, "/api/graphql")
			answering(200, body)(w, r)
		})
		text, err := repo.client.Text(t.Context(), request.Source{})
		expect.Equal(t, body, [2]bool{text.Exists, err == nil}, [2]bool{false, gone})
	}
}

func TestValidatorIsKeptOnlyOnceItsSecondIsOver(t *testing.T) {
	const second, next = "Thu, 01 Jan 2026 00:00:00 GMT", "Thu, 01 Jan 2026 00:00:01 GMT"
	for date, want := range map[string]string{second: "", next: second} {
		repo, _ := serve(t, answering(200, `[{"subject":{"type":"Discussion","url":null}}]`, "Date", date, "Last-Modified", second))
		feed, err := repo.client.Notifications(t.Context(), time.Time{}, time.Time{}, "")
		expect.NoError(t, err)
		expect.Equal(t, "feed", []any{feed.Validator, len(feed.Notices), feed.Interval}, []any{want, 0, time.Minute})
	}
	repo, _ := serve(t, answering(304, "", "X-Poll-Interval", "120"))
	feed, err := repo.client.Notifications(t.Context(), time.Time{}, time.Time{}, second)
	expect.NoError(t, err)
	expect.Equal(t, "after a 304", []any{feed.Modified, feed.Validator, feed.Interval}, []any{false, second, 2 * time.Minute})
}

func TestWebURL(t *testing.T) {
	for api, want := range map[string]string{
		"https://api.github.com/": "https://github.com/", "https://api.example.com/api/v3/": "https://api.example.com/", "https://api.acme.ghe.com/": "https://acme.ghe.com/",
	} {
		c, err := New(api, nil, nil)
		expect.NoError(t, err)
		expect.Equal(t, api, c.webURL(), want)
	}
}
