package forge

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/text"
)

// An Error is a request that did not succeed.
type Error struct {
	Request string
	Status  int // 0 if there was no usable answer
	Message string
	Unsent  bool      // the request certainly never left
	RetryAt time.Time // set for a rate limit
	guessed bool      // GitHub did not say how long to wait
	scope   scope     // what the rate limit holds up
}

func (e *Error) Error() string {
	said := "GitHub " + e.Request + ": "
	if e.Status != 0 {
		said += strconv.Itoa(e.Status) + " "
	}
	said += text.Line(e.Message, 500)
	switch {
	case e.Status == http.StatusUnauthorized:
		said += "; the token is revoked, expired or mistyped, so put a valid one in github.token_file"
	case e.Throttled():
		said += "; rate limited until " + e.RetryAt.UTC().Format(time.RFC3339)
	}
	return said
}

// Throttled reports whether GitHub asks for a wait, in any of its forms.
func (e *Error) Throttled() bool { return !e.RetryAt.IsZero() }

// Invalid reports whether GitHub finds fault with what was sent.
func (e *Error) Invalid() bool { return e.Status == http.StatusUnprocessableEntity && !e.Throttled() }

// Rejected reports whether a write certainly did not happen. One that is invalid is
// not certain: GitHub has been seen to keep a review that it answered with 422.
func (e *Error) Rejected() bool {
	return e.Unsent || (e.Status >= 300 && e.Status < 500 && e.Status != http.StatusRequestTimeout && !e.Invalid())
}

// Lasting reports whether the request itself is at fault, so that neither
// waiting nor a mended token would help.
func (e *Error) Lasting() bool {
	switch e.Status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return false
	}
	return e.Status >= 400 && e.Status < 500 && !e.Throttled()
}

func (e *Error) fault() error {
	class := job.Outage
	if e.Lasting() {
		class = job.Passing
	}
	return &job.Fault{Class: class, NotBefore: e.RetryAt, Err: e}
}

// Status is the HTTP status behind an error, or 0.
func Status(err error) int {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Status
	}
	return 0
}

// IsThrottled reports whether an error is a rate limit.
func IsThrottled(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Throttled()
}

// IsGone reports whether GitHub says that a thing is deleted, or hides it from the bot.
func IsGone(err error) bool {
	return Status(err) == http.StatusNotFound || Status(err) == http.StatusGone
}

// refusal reads a response that is not a success.
func refusal(resp *http.Response, now time.Time) *Error {
	var body struct {
		Message string
		Errors  json.RawMessage // a string, or a list of strings or of objects
	}
	data, _ := io.ReadAll(resp.Body) // go-github has put it back
	_ = json.Unmarshal(data, &body)  // a proxy's page leaves the status to speak
	e := &Error{Status: resp.StatusCode, Message: strings.TrimSpace(fmt.Sprintf("%s %s", cmp.Or(body.Message, http.StatusText(resp.StatusCode)), body.Errors))}
	switch limited := e.Status == http.StatusForbidden || e.Status == http.StatusTooManyRequests; {
	case e.Status == http.StatusUnprocessableEntity && tooFast.MatchString(e.Message):
		e.throttle(writes, retryAfter(resp.Header), now)
	case limited && retryAfter(resp.Header) > 0:
		e.throttle(everything, retryAfter(resp.Header), now)
	case limited && resp.Header.Get("X-RateLimit-Remaining") == "0":
		e.throttle(scope(cmp.Or(resp.Header.Get("X-RateLimit-Resource"), string(rest))), untilReset(resp.Header, now), now)
	case e.Status == http.StatusTooManyRequests, limited && tooFast.MatchString(e.Message):
		e.throttle(everything, 0, now)
	}
	return e
}

// tooFast matches the words in which GitHub says that it wants fewer requests.
var tooFast = regexp.MustCompile(`(?i)rate limit|submitted too quickly|abuse detection|"code": ?"abuse"`)

// throttle marks the error as a rate limit. A wait of 0 means that GitHub has stated none.
func (e *Error) throttle(what scope, wait time.Duration, now time.Time) {
	e.scope, e.guessed, e.RetryAt = what, wait == 0, now.Add(cmp.Or(wait, time.Minute))
}

// retryAfter is the wait that a response asks for, or 0.
func retryAfter(header http.Header) time.Duration {
	seconds, err := strconv.Atoi(header.Get("Retry-After"))
	if err != nil {
		return 0
	}
	return time.Duration(max(1, min(seconds, 3600))) * time.Second
}

// untilReset is how long the rate limit's hour still lasts, or 0 if that is not stated.
func untilReset(header http.Header, now time.Time) time.Duration {
	reset, err := strconv.ParseInt(header.Get("X-RateLimit-Reset"), 10, 64)
	if err != nil {
		return 0
	}
	return min(time.Hour, max(time.Second, time.Unix(reset, 0).Sub(serverTime(header, now))))
}

// serverTime is GitHub's clock, which need not agree with ours.
func serverTime(header http.Header, fallback time.Time) time.Time {
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		return date
	}
	return fallback
}
