package broker

import (
	"context"
	"time"
)

const (
	firstWait = 500 * time.Millisecond
	maxWait   = time.Minute
	// A call that has cost nothing gets quickTries, at most quickWait apart.
	// After that its job waits in the queue, and not in a sandbox.
	quickTries = 3
	quickWait  = 10 * time.Second
)

// nextWait says how long to wait after a request's nth failed try, and whether to send it again at all.
func nextWait(tries int, retryAfter time.Duration, paid bool) (wait time.Duration, again bool) {
	wait = max(retryAfter, min(firstWait<<min(tries-1, 10), maxWait))
	return wait, paid || (tries < quickTries && wait <= quickWait)
}

// waitOut returns when a request that met an outage should be sent again. It
// fails if the call is over or halted, or if the caller has gone.
func (c *Call) waitOut(caller context.Context, outage *failure, tries int) error {
	cause := outage.describe(c.upstream().Key)
	c.mu.Lock()
	c.receipt.TurnedAway, c.receipt.RetryAfter = cause, outage.retryAfter
	c.receipt.Rejected, c.receipt.PolicyRefusal = "", false
	paid := c.receipt.Reached
	c.mu.Unlock()

	wait, again := nextWait(tries, outage.retryAfter, paid)
	if !again {
		c.halt(ErrUnavailable)
		return ErrUnavailable
	}
	c.grant.Waiting(cause, wait)
	select {
	case <-time.After(wait):
	case <-caller.Done():
		return caller.Err()
	case <-c.gone.Done():
		return errClosed
	}
	c.refreshKey()
	return c.admit()
}

// refreshKey keeps the old key while no other can be read.
func (c *Call) refreshKey() {
	if c.grant.ReadKey == nil {
		return
	}
	if key, err := c.grant.ReadKey(); err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.key = key
	}
}
