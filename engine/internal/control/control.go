// Package control lets a verb reach the journal. Only one process can open the
// store, so while the service runs the verb asks it over an owner-only Unix
// socket; otherwise it opens the store itself. The same function answers
// either way.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/pool"
	"github.com/minion-appliance/minion/internal/store"
)

const socketName = "control.sock"

// A Desk is the journal, and whether a service is moving its jobs on.
type Desk struct {
	*journal.Journal
	Store   *store.Store
	Workers func() []pool.Status // nil without a service
}

func (d Desk) live() bool { return d.Workers != nil }

// An Op is one thing that can be asked.
type Op[Q, A any] struct {
	name   string
	answer func(context.Context, Desk, Q) (A, error)
}

// At answers a question within the service.
func (op Op[Q, A]) At(ctx context.Context, d Desk, question Q) (A, error) {
	return op.answer(ctx, d, question)
}

func (op Op[Q, A]) register(mux *http.ServeMux, d Desk) {
	mux.HandleFunc("POST /"+op.name, func(w http.ResponseWriter, r *http.Request) {
		var question Q
		var answer A
		err := json.NewDecoder(r.Body).Decode(&question)
		if err == nil {
			answer, err = op.answer(r.Context(), d, question)
		}
		switch {
		case errors.Is(err, journal.ErrNoJob):
			w.WriteHeader(http.StatusNotFound)
		case err != nil:
			http.Error(w, err.Error(), http.StatusConflict)
		default:
			_ = json.NewEncoder(w).Encode(answer) // the asker may have gone
		}
	})
}

// Serve answers on the state folder's socket until stop is called. The caller
// must have the store open, which shows that any old socket is dead. ended is
// told why its server returned.
func Serve(stateDir string, d Desk, ended func(error)) (stop func(), err error) {
	path := filepath.Join(stateDir, socketName)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var listener *net.UnixListener
	if err := withSocketPath(stateDir, func(short string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: short, Net: "unix"})
		return err
	}); err != nil {
		return nil, fmt.Errorf("open the control socket: %w", err)
	}
	listener.SetUnlinkOnClose(false) // the short path is valid no longer
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	mux := http.NewServeMux()
	for _, op := range ops {
		op.register(mux, d)
	}
	mux.HandleFunc("POST /backup", func(w http.ResponseWriter, _ *http.Request) {
		if d.Store.Backup(w) != nil {
			panic(http.ErrAbortHandler) // the asker must see a cut as a cut
		}
	})
	var handling sync.RWMutex
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handling.TryRLock() {
			defer handling.RUnlock()
			mux.ServeHTTP(w, r)
		} else {
			panic(http.ErrAbortHandler)
		}
	})
	ctx, cancel := context.WithCancel(context.Background())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return ctx }}
	go func() { ended(server.Serve(listener)) }()
	return func() {
		_ = os.Remove(path)
		cancel()
		// Handlers use the store, so they must be done before it is closed.
		bounded, done := context.WithTimeout(context.Background(), 5*time.Second)
		defer done()
		if server.Shutdown(bounded) != nil {
			server.Close()
		}
		handling.Lock()
	}, nil
}
