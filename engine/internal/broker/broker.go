// Package broker is the only way out of a sandbox: a reverse proxy to the model
// provider that adds the key, checks each request and counts the tokens.
//
// Assume that the caller is hostile. Commands that the model runs can reach the
// broker just as the CLI can.
package broker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/minion-appliance/minion/internal/modelapi"
)

const (
	maxRequestBytes = 32 << 20 // the providers' own limit
	// maxInFlight bounds the broker's memory, and how far a budget is overshot.
	maxInFlight = 4
	// maxFailures ends a call that keeps sending what the provider refuses. That
	// is free, so no budget would.
	maxFailures = 100
	// A response is read to its end for its token count, even if the caller has
	// gone: for hangUpTime while the call goes on, and for closeTime after it.
	hangUpTime = 10 * time.Minute
	closeTime  = 10 * time.Second
)

// An Upstream is a provider's endpoint and the operator's terms for it.
type Upstream struct {
	Provider modelapi.Provider
	// BaseURL is as the provider's SDK takes it: OpenAI's ends in /v1, and
	// Anthropic's does not.
	BaseURL string
	Key     string
	// Headers are added to each request.
	Headers map[string]string
	// Section is where the configuration sets them.
	Section string
	// AllowFields and AllowKinds extend what a request may contain.
	AllowFields, AllowKinds []string
}

// A Grant is what one call may use.
type Grant struct {
	Upstream
	Model string
	// Budget is asked before each request. If it fails, the call is halted.
	Budget func() error

	Guard *Guard // nil if no policy sees tool calls

	// Metered is told of each response that may have cost something. If it
	// fails, the call is halted.
	Metered func(modelapi.Usage) error
	// Progress is told when the provider sends output.
	Progress func()
	// Waiting is told of each outage that the broker waits out, and for how long.
	Waiting func(cause string, wait time.Duration)
	// ReadKey, if set, is asked for the key after each wait, so that a replaced one ends the outage.
	ReadKey func() (string, error)
	// Refused is told why a request was not forwarded.
	Refused func(reason string)
	// Halt is told why the call cannot go on. Nothing is forwarded after it.
	Halt func(error)
}

// Reasons for a halt.
var (
	ErrUnavailable = errors.New("the provider turned the call away")
	ErrFailing     = fmt.Errorf("the provider refused %d requests", maxFailures)
)

// A Receipt says what a call did at the provider.
type Receipt struct {
	Usage modelapi.Usage
	// Reached says that the provider may have worked on a request. If it is
	// false, the call certainly cost nothing.
	Reached bool
	// TurnedAway is why the provider was unavailable for the last request, if it
	// was, and RetryAfter how long it asked for.
	TurnedAway string
	RetryAfter time.Duration
	// Rejected is why the provider found the last request invalid, if it did.
	Rejected string
	// PolicyRefusal says that it refused the last request under its usage policy.
	PolicyRefusal bool
	// Refusal is why the broker last refused a request.
	Refusal string
}

// A Call is the broker for one journalled call. It is the HTTP handler that the
// call's sandbox reaches.
type Call struct {
	grant     Grant
	rules     rules
	transport http.RoundTripper
	slots     chan struct{}
	active    sync.WaitGroup
	gone      context.Context // done once the call is closed
	leave     context.CancelFunc

	mu       sync.Mutex
	key      string
	halted   error
	failures int
	receipt  Receipt
}

var errClosed = errors.New("the call is over")

// Open starts brokering a call. Its intent must be in the journal already.
func Open(grant Grant, transport http.RoundTripper) *Call {
	c := &Call{grant: grant, rules: rulesFor(grant), transport: transport, slots: make(chan struct{}, maxInFlight)}
	c.key = grant.Key
	c.gone, c.leave = context.WithCancel(context.Background())
	return c
}

// NewTransport returns the transport for reaching providers.
func NewTransport() http.RoundTripper {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 16
	return transport
}

// Close stops forwarding, waits for the responses in flight to be metered, and
// returns the final receipt.
func (c *Call) Close() Receipt {
	c.mu.Lock()
	c.halted = errClosed
	c.mu.Unlock()
	c.leave()
	c.active.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.receipt
}

func (c *Call) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !c.enter() {
		modelapi.Refuse(w, http.StatusBadRequest, "minion: "+errClosed.Error())
		return
	}
	defer c.active.Done()
	if route := c.grant.Provider.Route(); r.Method != http.MethodPost || r.URL.Path != route {
		c.refuse(w, http.StatusNotFound, fmt.Errorf("only POST %s is allowed", route))
		return
	}
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-r.Context().Done():
		return
	}
	body, err := readBody(w, r)
	if err == nil {
		err = c.rules.check(body)
	}
	if err == nil {
		err = c.admit()
	}
	if err == nil && c.grant.Guard != nil {
		body, err = c.grant.Guard.repair(body)
	}
	if err != nil {
		c.refuse(w, http.StatusBadRequest, err)
		return
	}
	c.forward(w, r, body)
}

func (c *Call) enter() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if errors.Is(c.halted, errClosed) {
		return false
	}
	c.active.Add(1)
	return true
}

// admit says why no more may be spent, if that is so.
func (c *Call) admit() error {
	c.mu.Lock()
	reason, failures := c.halted, c.failures
	c.mu.Unlock()
	if reason != nil {
		return reason
	}
	if reason = c.grant.Budget(); reason == nil && failures >= maxFailures {
		reason = ErrFailing
	} else if reason == nil {
		return nil
	}
	c.halt(reason)
	return reason
}

func (c *Call) halt(reason error) {
	c.mu.Lock()
	if c.halted == nil {
		c.halted = reason
	}
	c.mu.Unlock()
	c.grant.Halt(reason)
}

func (c *Call) refuse(w http.ResponseWriter, status int, reason error) {
	c.mu.Lock()
	c.receipt.Refusal = reason.Error()
	c.mu.Unlock()
	c.grant.Refused(reason.Error())
	modelapi.Refuse(w, status, "minion: "+reason.Error())
}

// upstream returns the endpoint with its latest key.
func (c *Call) upstream() Upstream {
	c.mu.Lock()
	defer c.mu.Unlock()
	upstream := c.grant.Upstream
	upstream.Key = c.key
	return upstream
}

// charge records a request that the provider may have worked on.
func (c *Call) charge(usage modelapi.Usage, policyRefusal bool) {
	usage = usage.Tiered(c.grant.Provider)
	c.mu.Lock()
	c.receipt = Receipt{
		Usage: c.receipt.Usage.Plus(usage), Reached: true, PolicyRefusal: policyRefusal, Refusal: c.receipt.Refusal,
	}
	c.mu.Unlock()
	if err := c.grant.Metered(usage); err != nil {
		c.halt(err)
	}
}

// rejected records a request that the provider would never serve. It has cost nothing.
func (c *Call) rejected(why string, class modelapi.ErrorClass) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failures++
	c.receipt.TurnedAway, c.receipt.RetryAfter = "", 0
	c.receipt.Rejected, c.receipt.PolicyRefusal = why, class == modelapi.PolicyRefusal
}
