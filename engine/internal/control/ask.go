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
	"time"

	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/internal/store"
)

// ErrNoStore means that the service has never run.
var ErrNoStore = errors.New("there is no store yet")

var errNoService = errors.New("no service answers")

// Ask puts a question to the service, or else to the store.
func (op Op[Q, A]) Ask(ctx context.Context, stateDir, storeDir string, question Q) (answer A, err error) {
	body, err := json.Marshal(question)
	if err != nil {
		return answer, err
	}
	err = reach(ctx, stateDir, storeDir, op.name, body,
		func(said io.Reader) error { return json.NewDecoder(said).Decode(&answer) },
		func(s *store.Store) error {
			j, err := journal.Load(s, slog.New(slog.DiscardHandler))
			if err == nil {
				err = j.EndOrphans()
			}
			if err == nil {
				answer, err = op.answer(ctx, Desk{Journal: j, Store: s}, question)
			}
			return err
		})
	return answer, err
}

// Backup writes a backup of the store to w.
func Backup(ctx context.Context, stateDir, storeDir string, w io.Writer) error {
	return reach(ctx, stateDir, storeDir, "backup", nil,
		func(said io.Reader) error {
			_, err := io.Copy(w, said)
			return err
		},
		func(s *store.Store) error { return s.Backup(w) })
}

// reach has read take the service's answer, or else has use work on the store.
func reach(ctx context.Context, stateDir, storeDir, name string, body []byte, read func(io.Reader) error, use func(*store.Store) error) error {
	if _, err := os.Stat(storeDir); errors.Is(err, fs.ErrNotExist) {
		return ErrNoStore
	} else if err != nil {
		return fmt.Errorf("%w; run this as the user that minion runs as, or as root", err)
	}
	// For a moment at its start and its end, a service has the store but no socket.
	for giveUp := time.Now().Add(time.Minute); ; {
		if err := askService(ctx, stateDir, name, body, read); !errors.Is(err, errNoService) {
			return err
		}
		err := AsOwner(stateDir, func() error {
			brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			defer cancel()
			s, err := store.Open(brief, storeDir)
			if err != nil {
				return err
			}
			return errors.Join(use(s), s.Close())
		})
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return err
		}
		if time.Now().After(giveUp) {
			return fmt.Errorf("another process holds %s and does not answer; stop it", storeDir)
		}
	}
}

func askService(ctx context.Context, stateDir, name string, body []byte, read func(io.Reader) error) error {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://minion/"+name, bytes.NewReader(body))
	if err != nil {
		return err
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
		return errNoService // every Op is safe to ask again
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK:
		return read(resp.Body)
	case http.StatusNotFound:
		return journal.ErrNoJob
	}
	said, _ := io.ReadAll(resp.Body)
	return errors.New(string(bytes.TrimSpace(said)))
}
