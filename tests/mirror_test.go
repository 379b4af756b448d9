//go:build linux

package tests

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
)

func TestDamagedMirrorIsFetchedAgain(t *testing.T) {
	w := newWorld(t)
	w.Hub.Say(w.Pull, w.Writer, "@minion-bot review")
	w.once()
	heads, _ := filepath.Glob(filepath.Join(filepath.Dir(w.Config), "var/mirrors/*.git/HEAD"))
	expect.Equal(t, "mirrors", len(heads), 1)
	expect.NoError(t, os.Truncate(heads[0], 0))

	w.Hub.Say(w.Pull, w.Writer, "@minion-bot review\nLook again.")
	w.once()
	w.expectJobs("published", "published")
}
