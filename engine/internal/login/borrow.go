package login

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/minion-appliance/minion/internal/disk"
)

var errNotWrittenBack = errors.New("your login was renewed, and could not be written back")

// lender is the user's own folder, which only ever has its one file read or replaced.
func (l *Login) lender() *Login { return At(filepath.Dir(l.account.Borrowed), l.account) }

// exchange keeps the copy of a borrowed login and the user's file the same. A
// refresh token works once, so a renewal in the sandbox must go back to the
// user's CLI. If both have changed, the user's counts.
func (l *Login) exchange() error {
	if l.account.Borrowed == "" {
		return nil
	}
	theirs, _, err := l.lender().read()
	if err != nil {
		return l.Verify()
	}
	lent, _ := os.ReadFile(l.Dir + ".lent") // at first there is none
	ours, _, unusable := l.read()
	current, stale := theirs, filepath.Join(l.Dir, l.File)
	if unusable == nil && bytes.Equal(lent, digest(theirs)) {
		current, stale = ours, l.account.Borrowed
	}
	if !bytes.Equal(ours, theirs) {
		if err := disk.Replace(stale, current); err != nil && stale == l.account.Borrowed {
			return fmt.Errorf("%w: %w; it is kept in %s, so copy that to %s, or your own %s will be logged out",
				errNotWrittenBack, err, filepath.Join(l.Dir, l.File), stale, l.account.Provider)
		} else if err != nil {
			return err
		}
	}
	return disk.Replace(l.Dir+".lent", digest(current))
}

func digest(data []byte) []byte { return fmt.Appendf(nil, "%x", sha256.Sum256(data)) }
