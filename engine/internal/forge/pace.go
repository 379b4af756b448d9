package forge

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A Reserve is the percentage of the hour's rate limit that a kind of reading
// leaves to more urgent kinds. The steps of jobs leave none.
type Reserve int

// The kinds of reading, most urgent first.
const (
	ForLeads  Reserve = 10 // the poll, quiet repositories, and threads in which a command has been seen
	ForNews   Reserve = 20 // what notifications and webhooks point at in noisy ones
	ForSweeps Reserve = 30
	ForChores Reserve = 50 // what is probably not a writer's command
)

// A scope is the requests that one rate limit holds up.
type scope string

const (
	everything scope = "everything"
	writes     scope = "writes"
	// These have an hourly budget each, and are named as in X-RateLimit-Resource.
	rest    scope = "core"
	graphql scope = "graphql"
)

// A pace keeps a client within GitHub's limits.
type pace struct {
	// GitHub asks for a second between new posts and reactions, and takes 500 an hour.
	perSecond, perHour *rate.Limiter

	mu              sync.Mutex
	limits          map[scope]Error // the last rate limit met in each
	strikes         int             // limits of unknown length that have come close together
	size, remaining int             // of the hour's limit for REST
	reset           time.Time
}

// writeBurst lets a lone job post its answer right after its reaction.
const writeBurst = 2

func newPace() *pace {
	return &pace{
		perSecond: rate.NewLimiter(rate.Every(time.Second), writeBurst),
		perHour:   rate.NewLimiter(rate.Every(time.Hour/420), 80),
		limits:    map[scope]Error{},
	}
}

// AwaitWrite waits until one more post or reaction may be made, and fails while GitHub throttles them.
// Call it before journalling the intent, so that a crash during the wait leaves no doubt.
func (c *Client) AwaitWrite(ctx context.Context) error {
	for _, limiter := range []*rate.Limiter{c.pace.perHour, c.pace.perSecond} {
		if limit := c.pace.limit(time.Now(), writes); limit != nil {
			return limit.fault()
		}
		if err := limiter.Wait(ctx); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	return nil
}

// charge makes later writes wait as if n more had been made.
func (p *pace) charge(n int) {
	for range n {
		p.perSecond.Reserve()
	}
}

// PausedUntil is when a kind of reading may go on. It is in the past if that is now.
func (c *Client) PausedUntil(reserve Reserve) (until time.Time) {
	p := c.pace
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.remaining*100 < p.size*int(reserve) {
		until = p.reset
	}
	if limit := p.longest(rest); limit.RetryAt.After(until) {
		return limit.RetryAt
	}
	return until
}

// A Rate is what GitHub last said of the hour's limit. Size is 0 until it has.
type Rate struct {
	Size, Remaining int
	Reset           time.Time
}

// Rate makes no request.
func (c *Client) Rate() Rate {
	p := c.pace
	p.mu.Lock()
	defer p.mu.Unlock()
	return Rate{p.size, p.remaining, p.reset}
}

// limit returns the rate limit that a kind of request must still wait out, if any.
// GitHub bans those who keep asking.
func (p *pace) limit(now time.Time, kind scope) *Error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if limit := p.longest(kind); now.Before(limit.RetryAt) {
		return &limit
	}
	return nil
}

// longest returns the last to end of the limits on a kind of request. The caller holds the lock.
func (p *pace) longest(kind scope) Error {
	if p.limits[kind].RetryAt.After(p.limits[everything].RetryAt) {
		return p.limits[kind]
	}
	return p.limits[everything]
}

// refused notes a rate limit, and lengthens the wait for one that keeps coming.
func (p *pace) refused(failure *Error, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	until := p.limits[failure.scope].RetryAt
	if failure.guessed && !now.Before(until) {
		// Reads go on working under a limit on writes, so only time shows that it has passed.
		if now.Sub(until) > 5*time.Minute {
			p.strikes = 0
		}
		failure.RetryAt = now.Add(time.Minute << min(p.strikes, 5))
		p.strikes++
	}
	if failure.RetryAt.After(until) {
		p.limits[failure.scope] = *failure
	}
}

// observe learns from any response how much of the limit is left.
func (p *pace) observe(ctx context.Context, resp *http.Response, now time.Time) {
	if spent, ok := ctx.Value(spentKey{}).(*int); ok && resp.StatusCode != http.StatusNotModified {
		*spent++
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	size, sizeErr := strconv.Atoi(resp.Header.Get("X-RateLimit-Limit"))
	remaining, err := strconv.Atoi(resp.Header.Get("X-RateLimit-Remaining"))
	if err == nil && sizeErr == nil && cmp.Or(resp.Header.Get("X-RateLimit-Resource"), "core") == "core" { // GraphQL has its own
		p.size, p.remaining, p.reset = size, remaining, now.Add(untilReset(resp.Header, now))
	}
}

type spentKey struct{}

// Counting has one goroutine's requests add to spent, unless they are free.
func Counting(ctx context.Context, spent *int) context.Context {
	return context.WithValue(ctx, spentKey{}, spent)
}
