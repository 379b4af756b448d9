package login

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
)

func TestRenewalGoesBackToTheUser(t *testing.T) {
	own := filepath.Join(t.TempDir(), "auth.json")
	l := At(filepath.Join(t.TempDir(), "codex"), config.Account{Provider: modelapi.Codex, Login: true, Borrowed: own})
	lent := filepath.Join(l.Dir, l.File)
	save := func(path, token string) {
		expect.NoError(t, os.WriteFile(path, fmt.Appendf(nil, `{"tokens":{"refresh_token":%q}}`, token), 0o600))
	}
	call := func(during func()) string {
		release, err := l.Take(t.Context(), func() {})
		expect.NoError(t, err)
		during()
		expect.NoError(t, release())
		return strings.Join(l.lender().Secrets(), " ")
	}
	save(own, "first")
	expect.Equal(t, "after a renewal", call(func() { save(lent, "second") }), "second")
	expect.Equal(t, "after both have renewed", call(func() { save(lent, "ours"); save(own, "theirs") }), "theirs")
	expect.Equal(t, "after a spoilt copy", call(func() { save(lent, "") }), "theirs")
	expect.Equal(t, "after a link was put there", call(func() { expect.NoError(t, errors.Join(os.Remove(lent), os.Symlink("/etc/passwd", lent))) }), "theirs")
}

// cramped returns a folder whose path leaves room for auth.json, and for no longer name. Not even root can replace that file.
func cramped(t *testing.T) string {
	t.Helper()
	dir, length := t.TempDir(), unix.PathMax-len("/auth.json")-1
	for len(dir) < length-200 {
		dir = filepath.Join(dir, strings.Repeat("d", 100))
	}
	dir = filepath.Join(dir, strings.Repeat("d", length-len(dir)-1))
	expect.NoError(t, os.MkdirAll(dir, 0o700))
	return dir
}

func TestRenewalThatCannotGoBackIsKeptAndReported(t *testing.T) {
	own := filepath.Join(cramped(t), "auth.json")
	l := At(filepath.Join(t.TempDir(), "codex"), config.Account{Provider: modelapi.Codex, Login: true, Borrowed: own})
	lent := filepath.Join(l.Dir, l.File)
	expect.NoError(t, os.WriteFile(own, []byte(`{"tokens":{"refresh_token":"first"}}`), 0o600))
	release, err := l.Take(t.Context(), func() {})
	expect.NoError(t, err)
	expect.NoError(t, os.WriteFile(lent, []byte(`{"tokens":{"refresh_token":"renewed"}}`), 0o600))
	expect.Error(t, release(), "could not be written back", "kept in "+lent)

	release, err = l.Take(t.Context(), func() {})
	expect.NoError(t, err)
	_, tokens, _ := l.read()
	expect.Equal(t, "the next call's login", tokens, []string{"renewed"})
	expect.Error(t, release(), "could not be written back")
}
