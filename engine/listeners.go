package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
)

// listeners watches the service's. When one fails the service drains, so that
// no paid work is lost, and then exits with the cause.
type listeners struct {
	log   *slog.Logger
	drain context.CancelFunc

	mu      sync.Mutex
	failure error
}

// watch returns the function that takes the error with which a server has returned.
func (l *listeners) watch(name string) func(error) {
	return func(err error) {
		if errors.Is(err, http.ErrServerClosed) {
			return
		}
		l.log.Error(name+" has failed; minion exits when its running jobs have ended", "cause", err)
		l.mu.Lock()
		defer l.mu.Unlock()
		l.failure = errors.Join(l.failure, fmt.Errorf("%s has failed: %w; start minion again", name, err))
		l.drain()
	}
}

// err says which listeners have failed.
func (l *listeners) err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failure
}
