// Package login looks after the folder in which a CLI keeps a subscription's
// login. The CLI alone uses and renews the login. minion only lends it the
// folder, one call at a time, and reads the tokens so that none is published.
package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/internal/disk"
	"github.com/minion-appliance/minion/internal/sandbox"
)

const (
	maxFileBytes = 1 << 20
	// maxRemembered is how many tokens stay in the secret scan. One that was
	// replaced may still be valid.
	maxRemembered = 64
)

// A Login is one account's folder. It is safe for concurrent use.
type Login struct {
	agent.Login
	Dir     string
	account config.Account

	mu   sync.Mutex
	seen []string
}

// At returns the login that is, or is to be, in dir.
func At(dir string, account config.Account) *Login {
	return &Login{Login: agent.For(account.Provider).Login(), Dir: dir, account: account}
}

// read does not trust the folder, which a sandbox could write.
func (l *Login) read() (data []byte, tokens []string, err error) {
	root, err := os.OpenRoot(l.Dir)
	if err != nil {
		return nil, nil, err
	}
	defer root.Close()
	file, err := root.OpenFile(l.File, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("%s is not a plain file", l.File)
	}
	data, err = io.ReadAll(io.LimitReader(file, maxFileBytes))
	for _, token := range gjson.GetManyBytes(data, l.Tokens...) {
		if token.Str != "" {
			tokens = append(tokens, token.Str)
		}
	}
	if err == nil && (tokens == nil || !gjson.ValidBytes(data)) {
		err = fmt.Errorf("%s holds no token", l.File)
	}
	return data, tokens, err
}

// Remedy is the command that makes the login anew.
func (l *Login) Remedy() string {
	if l.account.Borrowed != "" {
		return fmt.Sprintf("%s's own login", l.account.Provider)
	} else if owner := l.account.Owner; owner != "" {
		return fmt.Sprintf("`minion login %s --role %s`", l.account.Provider, owner)
	}
	return fmt.Sprintf("`minion login %s`", l.account.Provider)
}

// Verify fails unless a login is saved. Only a call shows whether it is still good.
func (l *Login) Verify() error {
	_, _, err := l.read()
	if own := l.account.Borrowed; own != "" {
		if _, _, err := l.lender().read(); err != nil {
			return fmt.Errorf("%s: %w; log in again with %s itself, or set %s", own, err, l.account.Provider, l.account.Key.Variables()[0])
		}
		return nil
	}
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("there is no saved login; run %s", l.Remedy())
	} else if err != nil {
		return fmt.Errorf("the login in %s: %w; run %s", l.Dir, err, l.Remedy())
	}
	return nil
}

// Secrets returns the login's tokens, and those that it was seen to have before.
func (l *Login) Secrets() []string {
	_, tokens, _ := l.read() // the CLI may be writing it
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, token := range tokens {
		if !slices.Contains(l.seen, token) {
			l.seen = append(l.seen, token)
		}
	}
	l.seen = l.seen[max(0, len(l.seen)-maxRemembered):]
	return slices.Clone(l.seen)
}

// Mask hides the tokens in what a CLI has said. A provider's refusal may quote one.
func (l *Login) Mask(said string) string {
	for _, token := range l.Secrets() {
		said = strings.ReplaceAll(said, token, "[token]")
	}
	return said
}

// Take waits until no call or process uses the login, and tells waiting if that
// is not at once. A refresh token works once, so two CLIs that shared it would
// log each other out. The folder has only the login in it, now and after release.
// An error of release is for the user to hear of. The next Take tries again.
func (l *Login) Take(ctx context.Context, waiting func()) (release func() error, err error) {
	if err := os.MkdirAll(l.Dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(l.Dir+".lock", flock.SetPermissions(0o600))
	taken, err := lock.TryLock()
	if err == nil && !taken {
		waiting()
		_, err = lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	if err == nil {
		err = l.tidy()
	}
	if err == nil {
		if err = l.exchange(); errors.Is(err, errNotWrittenBack) { // the copy works, and release reports this
			err = nil
		}
	}
	if err != nil {
		return nil, errors.Join(cmp.Or(context.Cause(ctx), err), lock.Close())
	}
	return func() error { return errors.Join(l.tidy(), l.exchange(), lock.Close()) }, nil
}

// tidy removes the logs, settings and conversations that a CLI leaves beside its login.
func (l *Login) tidy() error {
	l.Secrets()
	entries, err := os.ReadDir(l.Dir)
	for _, entry := range entries {
		if entry.Name() != l.File || !entry.Type().IsRegular() {
			err = errors.Join(err, sandbox.Remove(filepath.Join(l.Dir, entry.Name())))
		}
	}
	return err
}

// Adopt replaces the login with the one that a CLI has saved in dir.
func (l *Login) Adopt(ctx context.Context, dir string, waiting func()) error {
	data, _, err := At(dir, l.account).read()
	if err != nil {
		return fmt.Errorf("the CLI saved no login: %w", err)
	}
	release, err := l.Take(ctx, waiting)
	if err != nil {
		return err
	}
	return errors.Join(disk.Replace(filepath.Join(l.Dir, l.File), data), release())
}
