// Package forge is GitHub, behind a narrow client.
//
// It takes go-github's requests and types, and keeps to itself what that
// library gets wrong for a bot: who is sent the token, redirects, rate limits,
// paging, and empty or unusual bodies. It never repeats a request.
package forge

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/google/go-github/v66/github"
)

const (
	// requestTimeout is well above the 10 s after which GitHub gives up itself.
	requestTimeout   = 30 * time.Second
	maxResponseBytes = 64 << 20
	maxPages         = 1000
	// maxInFlight stays far below GitHub's limit on concurrent requests.
	maxInFlight = 8
	maxSeen     = 256
)

// A Client acts as the bot. It is safe for concurrent use.
type Client struct {
	base      *url.URL
	http      *http.Client
	files     http.RoundTripper // for downloads of any size
	readToken func(context.Context) (string, error)
	slots     chan struct{}

	pace *pace
	// seen holds answers that are asked for again and again, so that they can be confirmed for free.
	seen *lru.Cache[string, tagged]

	mu    sync.Mutex
	token string
}

// New returns a client for the API at apiURL, which ends in a slash. readToken
// is asked at first, and again after each 401.
func New(apiURL string, transport http.RoundTripper, readToken func(context.Context) (string, error)) (*Client, error) {
	base, err := url.Parse(apiURL)
	if err != nil {
		return nil, err
	}
	c := &Client{base: base, readToken: readToken, slots: make(chan struct{}, maxInFlight), pace: newPace()}
	c.seen, _ = lru.New[string, tagged](maxSeen) // the size is positive
	c.files = transport
	c.http = &http.Client{Transport: boundedTransport{transport}, CheckRedirect: c.checkRedirect}
	return c, nil
}

// checkRedirect follows a renamed repository for reads. A redirected write
// would be sent twice, or turned into a read that looks like a success. A 302
// leads to a file, which is for [Client.download].
func (c *Client) checkRedirect(next *http.Request, via []*http.Request) error {
	if via[0].Method != http.MethodGet || !c.isOwn(next.URL) || len(via) > 5 || next.Response.StatusCode == http.StatusFound {
		return http.ErrUseLastResponse
	}
	return nil
}

// isOwn reports whether a URL may be sent the token.
func (c *Client) isOwn(u *url.URL) bool {
	return u.Scheme == c.base.Scheme && strings.EqualFold(u.Host, c.base.Host)
}

type boundedTransport struct{ http.RoundTripper }

func (t boundedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := t.RoundTripper.RoundTrip(r)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxResponseBytes)
	}
	return resp, err
}

// Token returns the bot's token.
func (c *Client) Token(ctx context.Context) (token string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.token == "" {
		c.token, err = c.readToken(ctx)
	}
	return c.token, err
}

// A call is one request. Its path is relative to the API's URL.
type call struct {
	method, path string
	body         any
	header       http.Header
}

// graphQLPath is right for github.com and for Enterprise Server.
const graphQLPath = "../graphql"

// budget is the hourly limit that the call counts against.
func (c call) budget() scope {
	if c.path == graphQLPath {
		return graphql
	}
	return rest
}

// send makes a call and decodes a 2xx answer, unless that is a 204. The error
// is a fault that wraps an [*Error].
func send[T any](ctx context.Context, c *Client, what call) (answer T, header http.Header, err error) {
	body, resp, failure := c.exchange(ctx, what) //nolint:bodyclose // go-github has closed it
	if failure == nil && resp.StatusCode != http.StatusNoContent {
		if err := json.Unmarshal(body, &answer); err != nil || bytes.Equal(bytes.TrimSpace(body), []byte("null")) {
			failure = &Error{Message: "the answer is empty or is not the JSON that was expected"}
		}
	}
	if resp != nil {
		header = resp.Header
	}
	if ctx.Err() != nil && failure != nil {
		return answer, header, context.Cause(ctx)
	}
	if failure != nil {
		path, _, _ := strings.Cut(strings.TrimPrefix(what.path, c.base.String()), "?")
		failure.Request = what.method + " " + path
		return answer, header, failure.fault()
	}
	return answer, header, nil
}

func (c *Client) exchange(ctx context.Context, what call) ([]byte, *http.Response, *Error) {
	// go-github remembers a rate limit and then invents refusals, for longer
	// than GitHub asked. A client that is used once remembers nothing.
	hub := github.NewClient(c.http)
	hub.BaseURL, hub.UserAgent = c.base, "minion"
	r, err := hub.NewRequest(what.method, what.path, what.body)
	if err != nil || !c.isOwn(r.URL) {
		return nil, nil, &Error{Unsent: true, Message: "the address is not one of " + c.base.Host}
	}
	token, err := c.Token(ctx)
	if err != nil {
		return nil, nil, &Error{Unsent: true, Message: err.Error()}
	}
	r.Header.Set("Authorization", "Bearer "+token)
	maps.Copy(r.Header, what.header)
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		return nil, nil, &Error{Unsent: true, Message: ctx.Err().Error()}
	}
	if limit := c.pace.limit(time.Now(), what.budget()); limit != nil {
		return nil, nil, limit
	}

	// The client's own timeout would leave a goroutine behind each refusal, whose body go-github never closes.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	var body bytes.Buffer
	resp, err := hub.Do(ctx, r.WithContext(ctx), &body)
	if resp != nil {
		c.pace.observe(ctx, resp.Response, time.Now())
	}
	if accepted, ok := errors.AsType[*github.AcceptedError](err); ok { // to go-github, every 202 is an error
		return accepted.Raw, resp.Response, nil
	}
	switch {
	case err == nil:
		return body.Bytes(), resp.Response, nil
	case resp == nil || resp.StatusCode < http.StatusMultipleChoices:
		if transport, ok := errors.AsType[*url.Error](err); ok {
			err = transport.Err
		}
		return nil, nil, &Error{Unsent: !connected.Load(), Message: err.Error()}
	}
	failure := refusal(resp.Response, time.Now())
	if c.pace.refused(failure, time.Now()); failure.Status == http.StatusUnauthorized {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.token = ""
	}
	return nil, resp.Response, failure
}

type tagged struct {
	etag string
	body json.RawMessage
}

// confirm is get for what seldom changes. GitHub is asked each time, but an
// answer that is still the same does not count against the rate limit.
func confirm[T any](ctx context.Context, c *Client, path string) (answer T, err error) {
	known, _ := c.seen.Get(path)
	body, header, err := send[json.RawMessage](ctx, c, call{method: http.MethodGet, path: path, header: unless(known.etag)})
	switch {
	case Status(err) == http.StatusNotModified && known.etag != "":
		body = known.body
	case err != nil:
		return answer, err
	default:
		c.seen.Add(path, tagged{header.Get("ETag"), body})
	}
	if json.Unmarshal(body, &answer) != nil {
		return answer, (&Error{Request: "GET " + path, Message: "the answer is not the JSON that was expected"}).fault()
	}
	return answer, nil
}

// unless makes a request conditional, if there is a tag.
func unless(etag string) http.Header {
	if etag == "" {
		return nil
	}
	return http.Header{"If-None-Match": {etag}}
}

func get[T any](ctx context.Context, c *Client, path string) (T, error) {
	answer, _, err := send[T](ctx, c, call{method: http.MethodGet, path: path})
	return answer, err
}

var nextLink = regexp.MustCompile(`<([^>]+)>;\s*rel="next"`)

// list follows the Link header to the end: a short page is not the last.
// It returns the header of the first page.
func list[T any](ctx context.Context, c *Client, what call) ([]T, http.Header, error) {
	return listUntil(ctx, c, what, func([]T) bool { return false })
}

// listUntil is list, but asks for no further page once it has enough.
func listUntil[T any](ctx context.Context, c *Client, what call, enough func(soFar []T) bool) (all []T, first http.Header, err error) {
	for range maxPages {
		page, header, err := send[[]T](ctx, c, what)
		if first == nil {
			first = header
		}
		if err != nil {
			return nil, first, err
		}
		all = append(all, page...)
		next := nextLink.FindStringSubmatch(header.Get("Link"))
		if next == nil || (len(all) > 0 && enough(all)) {
			return all, first, nil
		}
		what = call{method: http.MethodGet, path: next[1]}
	}
	return nil, first, fmt.Errorf("GitHub lists more than %d pages", maxPages)
}

// listAll is list for a plain path. If since is not zero, only what was
// updated from then on is listed.
func listAll[T any](ctx context.Context, c *Client, path string, since time.Time) ([]T, error) {
	all, _, err := list[T](ctx, c, call{method: http.MethodGet, path: path + "?per_page=100" + sinceQuery(since)})
	return all, err
}

// sinceQuery starts a second early, because GitHub's "since" may mean "after".
func sinceQuery(since time.Time) string {
	if since.IsZero() {
		return ""
	}
	return "&since=" + since.Add(-time.Second).UTC().Format(time.RFC3339)
}
