// Package control lets a verb reach the journal. Only one process can open the
// store, so while the service runs the verb asks it over an owner-only Unix
// socket; otherwise it opens the store itself. The same function answers
// either way.
package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/internal/store"
)

const socketName = "control.sock"

// A desk is the journal, and whether a service is moving its jobs on.
type desk struct {
	*journal.Journal
	live bool
}

// An Op is one thing that can be asked.
type Op[Q, A any] struct {
	name   string
	answer func(context.Context, desk, Q) (A, error)
}

func (op Op[Q, A]) register(mux *http.ServeMux, d desk) {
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
// must have the store open, which shows that any old socket is dead.
func Serve(stateDir string, j *journal.Journal) (stop func(), err error) {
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
		op.register(mux, desk{j, true})
	}
	ctx, cancel := context.WithCancel(context.Background())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return ctx }}
	go func() { _ = server.Serve(listener) }() // until it is shut down
	return func() {
		_ = os.Remove(path)
		cancel()
		// Handlers use the store, so they must be done before it is closed.
		bounded, done := context.WithTimeout(context.Background(), 5*time.Second)
		defer done()
		if server.Shutdown(bounded) != nil {
			server.Close()
		}
	}, nil
}

// ErrNoStore means that the service has never run.
var ErrNoStore = errors.New("there is no store yet")

var errNoService = errors.New("no service answers")

// Ask puts a question to the service, or else to the store.
func (op Op[Q, A]) Ask(ctx context.Context, stateDir, storeDir string, question Q) (answer A, err error) {
	if _, err := os.Stat(storeDir); errors.Is(err, fs.ErrNotExist) {
		return answer, ErrNoStore
	} else if err != nil {
		return answer, fmt.Errorf("%w; run this as the user that minion runs as, or as root", err)
	}
	// For a moment at its start and its end, a service has the store but no socket.
	for giveUp := time.Now().Add(time.Minute); ; {
		if answer, err = op.askService(ctx, stateDir, question); !errors.Is(err, errNoService) {
			return answer, err
		}
		err = asOwner(stateDir, func() (err error) {
			answer, err = op.askStore(ctx, storeDir, question)
			return err
		})
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return answer, err
		}
		if time.Now().After(giveUp) {
			return answer, fmt.Errorf("another process holds %s and does not answer; stop it", storeDir)
		}
	}
}

func (op Op[Q, A]) askStore(ctx context.Context, storeDir string, question Q) (answer A, err error) {
	brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	s, err := store.Open(brief, storeDir)
	if err != nil {
		return answer, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	j, err := journal.Load(s, slog.New(slog.DiscardHandler))
	if err != nil {
		return answer, err
	}
	return op.answer(ctx, desk{j, false}, question)
}

func (op Op[Q, A]) askService(ctx context.Context, stateDir string, question Q) (answer A, err error) {
	body, err := json.Marshal(question)
	if err != nil {
		return answer, err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://minion/"+op.name, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (conn net.Conn, err error) {
		err = withSocketPath(stateDir, func(short string) (err error) {
			conn, err = new(net.Dialer).DialContext(ctx, "unix", short)
			return err
		})
		return conn, err
	}}
	resp, err := transport.RoundTrip(r)
	if err != nil {
		return answer, errNoService // every Op is safe to ask again
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK:
		return answer, json.NewDecoder(resp.Body).Decode(&answer)
	case http.StatusNotFound:
		return answer, journal.ErrNoJob
	}
	said, _ := io.ReadAll(resp.Body)
	return answer, errors.New(string(bytes.TrimSpace(said)))
}
