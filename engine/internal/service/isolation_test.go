package service

import (
	"net/http"
	"testing"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
)

// One thing that fails, or one noisy repository, must hold up nothing else.

func TestThinFloodOverManyRepositoriesDelaysNoQuietOne(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 21)
	w.hub.SetLimits(hub.Limits{Requests: 2500, WritesPerMinute: 80, WritesPerHour: 500}) // half the limit, for half an hour
	stranger := w.hub.AddUser(9, "stranger")
	for minute := range 30 {
		w.plan(time.Duration(minute)*time.Minute, func() {
			for _, r := range w.listed[1:] {
				w.thread(r, false, stranger, "@minion-bot hi")
			}
			if minute%7 == 1 {
				w.ask(w.listed[0], nil, w.writer, "review", hub.Comment)
			}
		})
	}
	w.serveFor(t, 31*time.Minute)
	w.expectSound(t)
	expect.Equal(t, "within two polls", w.slowest(t, w.commands) <= 130*time.Second, true)
}

func TestOneFaultHoldsUpNothingElse(t *testing.T) {
	for name, c := range map[string]struct {
		fault hub.Fault
		// before is what meets the fault; nil if that is the commands' own sweep.
		before func(*world)
	}{
		"a repository that takes no reviews": {hub.Fault{Match: "^POST .*/r1002/.*/reviews$", Status: http.StatusForbidden}, func(w *world) {
			for range 40 {
				w.ask(w.listed[1], nil, w.writer, "review", hub.Comment)
			}
		}},
		"a stranger who cannot be looked up": {hub.Fault{Match: "/stranger/permission$", Status: http.StatusBadGateway}, func(w *world) {
			w.ask(w.listed[0], nil, w.hub.AddUser(9, "stranger"), "review", hub.Comment)
		}},
		"a sweep that fails":      {fault: hub.Fault{Match: "/issues/comments$", Status: http.StatusBadGateway}},
		"a list that never moves": {fault: hub.Fault{Match: "^GET .*/issues$", Status: http.StatusOK, Body: "[]"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(1, 2)
			w.listed[0].PrivateMembers = []*hub.User{w.writer}
			if w.hub.Inject(c.fault); c.before != nil {
				w.plan(time.Second, func() { c.before(w) })
			}
			var later []*command
			w.plan(30*time.Minute, func() {
				for range 7 {
					later = append(later, w.ask(w.listed[0], nil, w.writer, "review", hub.Comment))
				}
			})
			w.serveFor(t, 36*time.Minute)
			expect.Equal(t, "within minutes", w.slowest(t, later) <= 5*time.Minute, true)
		})
	}
}

func TestWaitingCommandsOutlastAHiddenRepository(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 1)
	w.settings = "max_open_jobs = 1"
	w.plan(0, func() {
		for range 3 {
			w.ask(w.listed[0], nil, w.writer, "review", hub.Comment)
		}
	})
	w.live(t, life{once: true, down: 20 * time.Minute})
	mend := w.hub.Inject(hub.Fault{Match: "/repos/", Status: http.StatusNotFound})
	for range 12 {
		w.live(t, life{once: true, down: 2 * time.Minute})
	}
	mend()
	w.settle(t, time.Hour)
	expect.Equal(t, "jobs", len(w.expectSound(t)), 3)
}

func TestCorrectedNameIsSwept(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 1)
	w.bot.Unnotified, w.misspelt = true, "x"
	w.plan(0, func() { w.ask(w.listed[0], nil, w.writer, "review", hub.Comment) })
	w.live(t, life{once: true})
	w.misspelt = ""
	w.settle(t, time.Hour)
	w.expectSound(t)
}

func TestAuthorWhoIsRenamedDuringTheLookUpIsNotDenied(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 1)
	w.hub.Inject(hub.Fault{Match: "/permission$", Times: 1, Before: func(*http.Request) { w.hub.Change(func() { w.writer.Login = "renamed" }) }})
	w.plan(0, func() { w.ask(w.listed[0], nil, w.writer, "review", hub.Comment) })
	w.settle(t, time.Hour)
	w.expectSound(t)
}
