//go:build linux && soak

package tests

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
)

var kills = flag.Int("kills", 200, "how often the service is killed")

func TestSoakFailedSyncStopsTheServiceBeforeAnyEffect(t *testing.T) {
	newWorld(t).stopsBeforeAnyEffect("input/output error", func(service *process) func() {
		tracer := start(t, exec.Command("strace", "-f", "-o", os.DevNull, "-e", "trace=fdatasync", "-e", "inject=fdatasync:error=EIO", "-p", strconv.Itoa(service.cmd.Process.Pid)))
		tracer.awaitLog("attached")
		return tracer.kill
	})
}

func TestSoakKillAtRandomMoments(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		w.configure("", "publication_grace_seconds = 2")
		w.configure("[budget]", "requester_hourly_jobs = 0")
		w.play(edit)
		dice, words := rand.New(rand.NewPCG(1, uint64(len(p)))), []string{"review", "fix", "audit"}
		asked, bills := 0, map[string]map[string]bool{}
		name := regexp.MustCompile(`command-\d+\.`)
		observe := w.Model.Observe
		w.Model.Observe = func(r *http.Request, body []byte) {
			observe(r, body)
			w.mu.Lock()
			defer w.mu.Unlock()
			command := string(name.Find(body))
			if bills[command] == nil {
				bills[command] = map[string]bool{}
			}
			bills[command][r.Header.Get("Session-Id")+r.Header.Get("X-Claude-Code-Session-Id")] = true
		}
		// A pause of a random length after a random line, so that the short steps are hit as often as the long ones.
		cues := []string{"", "serving", "msg=accepted", "msg=acknowledged", "msg=call_opened", "msg=call_closed", "msg=result_saved", "msg=write_issued", "msg=write_issued"}
		for range *kills / len(modelapi.Providers) {
			word, thread := words[dice.IntN(len(words))], w.Issue
			if asked++; word == "review" {
				thread = w.Pull
			}
			w.Hub.Say(thread, w.Writer, fmt.Sprintf("@minion-bot %s\ncommand-%d.", word, asked))
			service, cue := w.start("serve"), cues[dice.IntN(len(cues))]
			service.awaitLog(cue)
			longest := 40 * time.Millisecond
			if cue == "" || cue == "msg=call_opened" {
				longest = 1500 * time.Millisecond
			}
			time.Sleep(time.Duration(dice.Int64N(int64(longest))))
			service.kill()
		}
		w.once()

		states := map[string]int{}
		for _, j := range w.jobs() {
			states[j.State]++
		}
		answers, results := map[string]int{}, 0
		for _, post := range slices.Concat(w.posts(hub.Review), w.posts(hub.Comment), w.Hub.Posts(w.Issue, w.Bot, hub.Comment)) {
			marker := strings.Fields(post.Body)
			if answers[marker[2]]++; answers[marker[2]] > 1 {
				t.Errorf("answered twice: %s", post.Body)
			} else if marker[3] == "result" {
				results++
			}
		}
		for command, sessions := range bills {
			expect.Equal(t, "calls for "+command, len(sessions), 1)
		}
		t.Logf("%d kills: %v", asked, states)
		expect.Equal(t, "jobs that have ended", states["published"]+states["lost"]+states["unconfirmed"], asked)
		expect.Equal(t, "results", results, states["published"])
		w.run("store", "verify")
		left, err := os.ReadDir(filepath.Join(w.Dir, "var", "work"))
		expect.Equal(t, "workspaces left", fmt.Sprint(len(left), err), "0 <nil>")
	})
}
