package service

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/store"
)

var actions = []string{"review", "fix", "audit", "security-audit", "address", "deliver"}

// crashAt runs one command with a critic, and cuts the power at the nth point.
// It names that point, or returns "" if there are fewer.
func crashAt(t *testing.T, word string, n int, careless bool) (w *world, point string) {
	w = newWorld(1, 1)
	w.settings = `adversarial = "codex"`
	w.read(t, func(*store.Store, *journal.Journal) {})
	w.disk.careless = careless
	w.cutsPower = func(here string) bool {
		if n--; n == 0 {
			point = here
		}
		return n == 0
	}
	w.plan(2*time.Second, func() { w.ask(w.listed[0], nil, w.writer, word, hub.Comment) })
	w.live(t, life{down: 3 * time.Second, until: w.idle})
	w.cutsPower = func(string) bool { return false }
	w.settle(t, time.Hour)
	return w, point
}

// expectContinued asks for a delivery again, which must pay only for what is left: two calls a task, and the final review.
func (w *world) expectContinued(t *testing.T, cut job.Job) {
	t.Helper()
	w.plan(w.now.Sub(epoch)+time.Second, func() { w.ask(w.listed[0], w.commands[0].post.Thread, w.writer, "deliver", hub.Comment) })
	w.settle(t, time.Hour)
	j := w.expectSound(t)[w.commands[1].key]
	expect.Equal(t, "the second delivery", []any{j.State(), len(j.Calls)}, []any{job.Published, 2*(2-len(cut.Delivered)) + 1})
}

func TestPowerCutAtEveryStep(t *testing.T) {
	for _, word := range actions {
		t.Run(word, func(t *testing.T) {
			t.Parallel()
			outcomes, points := map[job.State]int{}, map[string]bool{}
			for n := 1; ; n++ {
				w, point := crashAt(t, word, n, false)
				j := w.expectSound(t)[w.commands[0].key]
				if point == "" {
					expect.Equal(t, "with no cut", j.State(), job.Published)
					t.Logf("%d points: %v", n-1, outcomes)
					break
				}
				// A cut costs a job only while paid work is unsaved, or just as a write is to leave.
				results, _ := w.answers(w.commands[0])
				switch state := j.State(); {
				case state == job.Published, state == job.Lost && j.Result == nil:
				case state == job.Unconfirmed && results == 0 && !strings.HasPrefix(point, "after POST") && point != "after the push":
				default:
					t.Errorf("a cut %s (point %d) leaves the job %s", point, n, j.Outcome)
				}
				if word == "deliver" && j.State() != job.Published {
					w.expectContinued(t, j)
				}
				outcomes[j.State()]++
				points[regexp.MustCompile(`/.*/`).ReplaceAllString(point, "")] = true
			}
			expect.Equal(t, "kinds of outcome", len(outcomes), 3)
			expect.Contains(t, fmt.Sprint(points), "before a call", "after a call", "before POST reactions", "before a write to the store", "after a write to the store")
		})
	}
}

func TestPowerCutWithoutTheSyncBreaksThePromise(t *testing.T) {
	t.Parallel()
	for n := 1; ; n++ {
		w, point := crashAt(t, "audit", n, true)
		if w.audit(t); strings.Contains(fmt.Sprint(w.violations), "paid for or pushed 2 times") {
			return
		} else if point == "" {
			t.Fatal("nothing was paid for twice, so the suite cannot see a missing sync")
		}
	}
}
