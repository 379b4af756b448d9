package broker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minion-appliance/minion/internal/modelapi"
)

// statusOverloaded is Anthropic's own status.
const statusOverloaded = 529

// quickRetry is the longest Retry-After that is left to the CLI.
const quickRetry = 10 * time.Second

// Headers that pass, by prefix. The rest, credentials and account selectors
// among them, are dropped. So is Accept-Encoding: the transport then asks for
// gzip itself and unpacks it, and the meter can read.
var (
	requestHeaders = []string{
		"Anthropic-Version", "Anthropic-Beta", "Anthropic-Dangerous-Direct-Browser-Access", "Originator", "Session-Id", "Thread-Id",
		"User-Agent", "X-App", "X-Claude-Code-", "X-Client-Request-Id", "X-Codex-", "X-Openai-Internal-Codex-", "X-Openai-Subagent", "X-Stainless-",
	}
	responseHeaders = []string{"Content-Type", "Content-Encoding", "Request-Id", "Retry-After", "X-Codex-", "X-Reasoning-Included", "X-Request-Id", "X-Should-Retry"}
)

func copyHeaders(to, from http.Header, prefixes []string) {
	for name, values := range from {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			to[name] = values
		}
	}
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.Header.Get("Content-Encoding") != "" {
		return nil, errors.New("a compressed request cannot be checked")
	}
	body := bytes.NewBuffer(make([]byte, 0, min(r.ContentLength, maxRequestBytes)+1+bytes.MinRead)) // the length may be -1
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxRequestBytes)); err != nil {
		return nil, fmt.Errorf("read the request (at most %d MiB): %w", maxRequestBytes>>20, err)
	}
	return body.Bytes(), nil
}

// request builds an authorised request for a route that starts with /v1.
func (u Upstream) request(ctx context.Context, method, route string, body []byte) (*http.Request, error) {
	if u.Provider == modelapi.Codex {
		route = strings.TrimPrefix(route, "/v1")
	}
	r, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(u.BaseURL, "/")+route, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header.Set("Content-Type", "application/json")
	if u.Provider == modelapi.Claude {
		r.Header.Set("X-Api-Key", u.Key)
		r.Header.Set("Anthropic-Version", "2023-06-01")
	} else {
		r.Header.Set("Authorization", "Bearer "+u.Key)
	}
	return r, nil
}

// VerifyKey asks the provider for its list of models, which is free.
func (u Upstream) VerifyKey(ctx context.Context, transport http.RoundTripper) error {
	r, err := u.request(ctx, http.MethodGet, "/v1/models", nil)
	if err != nil {
		return err
	}
	resp, err := transport.RoundTrip(r)
	if err != nil {
		return fmt.Errorf("cannot reach %s: %w; check the network and %s.base_url", u.BaseURL, err, u.Section)
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%s refuses the key (%d); put a valid one in %s.api_key_file", u.BaseURL, resp.StatusCode, u.Section)
	default:
		return fmt.Errorf("%s answers %d when asked for its models; check %s.base_url", u.BaseURL, resp.StatusCode, u.Section)
	}
}

// forward sends a checked body, and relays the response.
func (c *Call) forward(w http.ResponseWriter, r *http.Request, body []byte) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer context.AfterFunc(r.Context(), func() { time.AfterFunc(hangUpTime, cancel) })()
	defer context.AfterFunc(c.gone, func() { time.AfterFunc(closeTime, cancel) })()
	m := &meter{requestBytes: len(body), began: time.Now()}

	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	route := c.grant.Provider.Route()
	if r.URL.RawQuery == "beta=true" {
		route += "?beta=true"
	}
	out, err := c.grant.request(ctx, http.MethodPost, route, body)
	if err != nil {
		c.refuse(w, http.StatusBadRequest, err)
		return
	}
	copyHeaders(out.Header, r.Header, requestHeaders)
	out.Header.Set("Accept", r.Header.Get("Accept"))

	resp, err := c.transport.RoundTrip(out)
	if err != nil {
		if connected.Load() {
			c.charge(m.result(time.Now()))
		} else {
			c.turnedAway("no connection: "+err.Error(), 0, false)
		}
		modelapi.Refuse(w, http.StatusBadGateway, "minion: the provider did not answer")
		return
	}
	defer resp.Body.Close()
	copyHeaders(w.Header(), resp.Header, responseHeaders)
	if resp.StatusCode == http.StatusOK {
		c.relay(w, resp, m)
	} else {
		c.relayFailure(w, resp, m)
	}
}

// relay passes output on as it arrives. It charges for the response before it
// passes on the bytes that complete it, so the caller's next request always
// meets the new total.
func (c *Call) relay(w http.ResponseWriter, resp *http.Response, m *meter) {
	m.stream = strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream")
	caller := http.NewResponseController(w)
	// A caller that stops reading must not keep the response from being metered.
	defer context.AfterFunc(c.gone, func() { _ = caller.SetWriteDeadline(time.Now()) })()
	s := screen{guard: c.grant.Guard, stream: m.stream, failed: c.grant.Guard != nil && resp.Header.Get("Content-Encoding") != ""}
	buffer := make([]byte, 32<<10)
	for charged := false; ; {
		n, err := resp.Body.Read(buffer)
		if m.read(buffer[:n]) {
			c.grant.Progress()
		}
		if !charged && (m.complete || err != nil) {
			charged = true
			c.charge(m.result(time.Now()))
		}
		// Errors are ignored, to read on for the count if the caller has gone.
		_, _ = w.Write(s.pass(buffer[:n], errors.Is(err, io.EOF)))
		_ = caller.Flush()
		if errors.Is(err, io.EOF) && !s.failed {
			return
		} else if err != nil {
			panic(http.ErrAbortHandler) // the caller must see a cut as a cut
		}
	}
}

func (c *Call) relayFailure(w http.ResponseWriter, resp *http.Response, m *meter) {
	c.mu.Lock()
	c.failures++
	c.mu.Unlock()
	status := resp.StatusCode
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	retryAfter := time.Duration(min(seconds, 3600)) * time.Second
	w.Header().Del("Content-Encoding")
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		// The body may quote a part of the key.
		why := fmt.Sprintf("the provider refuses the key (%d); run `minion check`", status)
		c.turnedAway(why, retryAfter, true)
		modelapi.Refuse(w, status, "minion: "+why)
		return
	case status == http.StatusTooManyRequests || status == statusOverloaded:
		c.turnedAway(fmt.Sprintf("the provider is at a rate limit, out of credit or overloaded (%d)", status), retryAfter, retryAfter > quickRetry)
	case status >= http.StatusInternalServerError:
		c.charge(m.result(time.Now()))
	default:
		c.charge(modelapi.Usage{})
	}
	if status < http.StatusBadRequest {
		modelapi.Refuse(w, http.StatusBadRequest, fmt.Sprintf("minion: the provider answered %d, and redirects are not followed; check base_url", status))
		return
	}
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
	w.WriteHeader(status)
	_, _ = w.Write(bytes.ReplaceAll(body, []byte(c.grant.Key), []byte("[key]")))
}
