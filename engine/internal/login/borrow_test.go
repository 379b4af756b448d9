package login

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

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
		release()
		return strings.Join(l.lender().Secrets(), " ")
	}
	save(own, "first")
	expect.Equal(t, "after a renewal", call(func() { save(lent, "second") }), "second")
	expect.Equal(t, "after both have renewed", call(func() { save(lent, "ours"); save(own, "theirs") }), "theirs")
	expect.Equal(t, "after a spoilt copy", call(func() { save(lent, "") }), "theirs")
	expect.Equal(t, "after a link was put there", call(func() { expect.NoError(t, errors.Join(os.Remove(lent), os.Symlink("/etc/passwd", lent))) }), "theirs")
}
