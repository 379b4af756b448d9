package work

import (
	"sync"
	"time"
)

// A watchdog ends a call that makes no progress. Time spent waiting out an outage does not count.
type watchdog struct {
	limit time.Duration
	timer *time.Timer

	mu      sync.Mutex
	expires time.Time
}

func newWatchdog(limit time.Duration, expire func()) *watchdog {
	return &watchdog{limit: limit, timer: time.AfterFunc(limit, expire)}
}

func (w *watchdog) progress() { w.allow(0) }

// allow starts the limit anew once the wait is over. It never shortens an earlier allowance.
func (w *watchdog) allow(wait time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if expires := time.Now().Add(wait + w.limit); expires.After(w.expires) {
		w.expires = expires
		w.timer.Reset(wait + w.limit)
	}
}

func (w *watchdog) stop() { w.timer.Stop() }
