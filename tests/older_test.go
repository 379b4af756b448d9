//go:build linux && older

package tests

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
)

func olderWorld(t *testing.T, p modelapi.Provider, version string) *world {
	w := newWorldWith(t, p)
	program, err := exec.Command("../scripts/older-cli", string(p), version).Output()
	expect.NoError(t, err)
	w.reconfigure(clis[p].Path, strings.TrimSpace(string(program)))
	return w
}

// These releases are ones that nixpkgs has had.
func TestOlderCLIsReviewAndFix(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := olderWorld(t, p, map[modelapi.Provider]string{modelapi.Codex: "0.148.0", modelapi.Claude: "2.1.257"}[p])
		w.ask()
		w.once()
		w.play(edit)
		w.Hub.Say(w.Issue, w.Writer, "@minion-bot fix")
		w.once()
		w.expectJobs("published", "published")
		expect.Contains(t, w.git(w.Fork, "show", w.job("2").Result.Patch.Commit+":README.md"), "more")
	})
}

func TestOlderCLIsThatCannotWorkAreToldWhatTheyLack(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		c := map[modelapi.Provider]struct{ version, lacks string }{
			modelapi.Codex:  {"0.120.0", "lacks --strict-config, --ignore-rules, which minion needs"},
			modelapi.Claude: {"2.1.120", "lacks --safe-mode, which minion needs"},
		}[p]
		w := olderWorld(t, p, c.version)
		w.ask()
		expect.Contains(t, w.start("once").wait(2).stderr.String(), c.lacks, "minion tools install")
		w.tally(0, 0, 0)
	})
}
