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
	"strings"
	"sync/atomic"
	"time"

	"github.com/minion-appliance/minion/internal/modelapi"
)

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
	for name, value := range u.Headers {
		r.Header.Set(name, value)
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

// forward sends a checked body until the provider serves it or finds it invalid, and relays that response.
// The caller sees nothing of an outage: not even a header is sent before then.
func (c *Call) forward(w http.ResponseWriter, r *http.Request, body []byte) {
	for tries := 1; ; tries++ {
		outage := c.send(w, r, body)
		if outage == nil {
			return
		}
		if err := c.waitOut(r.Context(), outage, tries); err != nil {
			modelapi.Refuse(w, http.StatusBadRequest, "minion: "+err.Error())
			return
		}
	}
}

// send makes one attempt. It answers the caller, unless it returns an outage, which has cost nothing.
func (c *Call) send(w http.ResponseWriter, r *http.Request, body []byte) (outage *failure) {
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
	upstream := c.upstream()
	out, err := upstream.request(ctx, http.MethodPost, route, body)
	if err != nil {
		c.refuse(w, http.StatusBadRequest, err)
		return nil
	}
	copyHeaders(out.Header, r.Header, requestHeaders)
	out.Header.Set("Accept", r.Header.Get("Accept"))

	var failed *failure
	resp, err := c.transport.RoundTrip(out)
	if err != nil {
		failed = &failure{message: "no connection: " + err.Error()}
	} else {
		defer resp.Body.Close()
		failed = awaitOutput(resp)
	}
	switch {
	case failed == nil:
		c.relay(w, resp, m)
	case ctx.Err() != nil && connected.Load() && failed.status == 0:
		// It was the broker that hung up. A model that is silent may be reasoning, which is billed.
		c.charge(m.result(time.Now()), false)
		modelapi.Refuse(w, http.StatusBadGateway, "minion: the provider did not answer")
	case failed.class == modelapi.Unavailable:
		return failed
	default:
		c.rejected(failed.describe(upstream.Key), failed.class)
		relayError(w, resp, upstream.Key)
	}
	return nil
}

// relay passes output on as it arrives. It charges for the response before it
// passes on the bytes that complete it, so the caller's next request always
// meets the new total.
func (c *Call) relay(w http.ResponseWriter, resp *http.Response, m *meter) {
	copyHeaders(w.Header(), resp.Header, responseHeaders)
	m.stream = isStream(resp)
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
		if m.interrupted { // both CLIs repeat a request whose stream is cut, but give up on some errors
			n, err = 0, io.ErrUnexpectedEOF
		}
		if !charged && (m.complete || err != nil) {
			charged = true
			usage := m.result(time.Now())
			c.charge(usage, m.refused)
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

// relayError passes on an error that the caller may be able to mend, such as a context overflow.
func relayError(w http.ResponseWriter, resp *http.Response, key string) {
	copyHeaders(w.Header(), resp.Header, responseHeaders)
	w.Header().Del("Content-Encoding")
	body, _ := io.ReadAll(resp.Body) // awaitOutput has read it
	w.WriteHeader(resp.StatusCode)
	_, _ = io.WriteString(w, withoutKey(string(body), key))
	if isStream(resp) {
		_, _ = io.WriteString(w, "\n") // ends the event
	}
}
