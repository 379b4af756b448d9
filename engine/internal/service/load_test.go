package service

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/store"
)

// These count requests and simulated time, and so do not depend on the machine.

func (w *world) serveFor(t *testing.T, d time.Duration) {
	t.Helper()
	end := w.now.Sub(epoch) + d
	w.live(t, life{until: func(*Service) bool { return w.clock() > end }})
}

// slowest is the longest time from one of the commands to its reaction.
func (w *world) slowest(t *testing.T, commands []*command) (longest time.Duration) {
	t.Helper()
	for _, c := range commands {
		if len(c.post.Reactions) == 0 {
			t.Fatalf("%s got no reaction", c.name)
		}
		longest = max(longest, c.post.Reactions[0].At.Sub(c.post.CreatedAt))
	}
	return longest
}

var everyKind = []hub.Kind{hub.Comment, hub.IssueBody, hub.PullBody, hub.Review, hub.LineComment}

// findWithNoNotification posts each kind of source, and runs a service, or else a pass at an interval.
func findWithNoNotification(t *testing.T, repositories int, within, cron time.Duration) {
	t.Helper()
	w := newWorld(1, repositories)
	w.bot.Unnotified = true
	for i := range 10 {
		w.plan(within/20*time.Duration(i+1), func() { w.ask(w.listed[i*(repositories-1)/9], nil, w.writer, "audit", everyKind[i%len(everyKind)]) })
	}
	for pass := time.Duration(0); cron > 0 && pass <= within*3/2; pass += cron {
		w.live(t, life{once: true, down: max(0, pass-w.now.Sub(epoch))})
	}
	if cron == 0 {
		w.settle(t, 2*within)
	}
	w.expectSound(t)
	slowest := w.slowest(t, w.commands)
	t.Logf("%d repositories, cron %s: the slowest was found after %s", repositories, cron, slowest)
	expect.Equal(t, "in time", slowest <= within, true)
}

func TestCommandsAreFoundWithNoNotification(t *testing.T) {
	t.Parallel()
	findWithNoNotification(t, 50, 5*time.Minute, 0)
	findWithNoNotification(t, 50, 5*time.Minute, 2*time.Minute)
}

// flood has a hundred new strangers post a command each minute, and a writer now and then.
func flood(t *testing.T, minutes int) {
	t.Helper()
	for name, kind := range map[string]hub.Kind{"in one thread": hub.Comment, "as new issues": hub.IssueBody, "as new pull requests": hub.PullBody} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const perMinute = 100
			w := newWorld(1, 2)
			var thread *hub.Thread
			var writers []*command
			w.plan(0, func() { thread = w.thread(w.listed[0], true, w.writer, "") })
			for minute := range minutes {
				w.plan(time.Duration(minute)*time.Minute+time.Second, func() {
					for i := range perMinute {
						if i == perMinute/2 && minute%2 == 1 {
							writers = append(writers, w.ask(w.listed[0], thread, w.writer, "review", hub.Comment), w.ask(w.listed[1], nil, w.writer, "review", hub.Comment))
						}
						n := int64(len(w.commands))
						w.ask(w.listed[0], thread, w.hub.AddUser(100+n, fmt.Sprint("stranger", n)), "review", kind)
					}
				})
			}
			w.serveFor(t, time.Duration(minutes+3)*time.Minute)

			w.expectSound(t)
			slowest := w.slowest(t, writers)
			t.Logf("%d commands of as many strangers: a writer waited at most %s; %d rate-limited requests", minutes*perMinute, slowest, len(w.costly))
			expect.Equal(t, "within two polls", slowest <= 130*time.Second, true)
			expect.Equal(t, "at most 60 requests a minute, beyond the first allowance", len(w.costly) < 300+60*minutes, true)
			expect.Equal(t, "requests over a limit", w.refused, 0)
		})
	}
}

func TestFloodOfStrangersDelaysNoWriter(t *testing.T) { flood(t, 6) }

func TestSweepsGiveWayWhenTheLimitRunsLow(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 200)
	w.hub.SetLimits(hub.Limits{Requests: 300, WritesPerMinute: 80, WritesPerHour: 500}) // less than the first sweep takes
	w.plan(10*time.Minute, func() { w.ask(w.listed[199], nil, w.writer, "review", hub.Comment) })
	w.serveFor(t, 13*time.Minute)
	expect.Equal(t, "state", w.expectSound(t)[w.commands[0].key].State(), job.Published)
	expect.Equal(t, "requests over a limit", w.refused, 0)
}

func TestSecondaryLimitIsWaitedOutForLongerEachTime(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 1)
	w.hub.SetLimits(hub.Limits{Requests: 5000, WritesPerMinute: 80, WritesPerHour: 3})
	w.plan(time.Second, func() {
		for range 2 {
			w.ask(w.listed[0], nil, w.writer, "review", hub.Comment)
		}
	})
	w.settle(t, 3*time.Hour)
	for _, j := range w.expectSound(t) {
		expect.Equal(t, "state", j.State(), job.Published)
	}
	expect.Equal(t, "a few refusals in the hour", 0 < w.refused && w.refused <= 7, true)
}

func TestFullQueueDropsNothingAndShutsNobodyOut(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 3)
	w.settings = "max_open_jobs = 10\nmax_concurrent_jobs = 1"
	other := w.hub.AddUser(8, "other")
	w.listed[0].Roles[other] = "write"
	w.plan(time.Second, func() {
		for i := range 30 {
			w.ask(w.listed[i%2], nil, w.writer, "review", hub.Comment)
		}
	})
	w.plan(110*time.Second, func() {
		w.ask(w.listed[0], nil, other, "review", hub.Comment)
		w.ask(w.listed[2], nil, w.writer, "review", hub.Comment)
	})
	most := 0
	w.live(t, life{until: func(s *Service) bool {
		open, _ := s.Journal.Askers()
		most = max(most, open)
		return w.clock() > 4*time.Minute
	}})
	w.settle(t, time.Hour)

	jobs := w.expectSound(t)
	expect.Equal(t, "the queue was full, and no more", 8 <= most && most <= 10, true)
	for _, c := range w.commands[30:] {
		late, before := jobs[c.key], 0
		for _, j := range jobs {
			if opened := j.Calls[0].OpenedAt; opened.After(late.AcceptedAt) && opened.Before(late.Calls[0].OpenedAt) {
				before++
			}
		}
		expect.Equal(t, c.name+" was accepted at the next poll", late.AcceptedAt.Sub(epoch)-c.at < 70*time.Second, true)
		expect.Equal(t, c.name+" waited for few others", before <= 3, true)
	}
}

func TestDrainFinishesWhatRunsAndStartsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(1, 1)
	w.settings = "max_concurrent_jobs = 1"
	w.plan(0, func() {
		for range 3 {
			w.ask(w.listed[0], nil, w.writer, "review", hub.Comment)
		}
	})
	w.live(t, life{until: func(s *Service) bool {
		return slices.ContainsFunc(s.Journal.Open(), func(j job.Job) bool { return j.Paid() && j.Running })
	}})
	w.read(t, func(_ *store.Store, j *journal.Journal) {
		expect.Equal(t, "some are left", len(j.Open()) > 0, true)
		expect.Equal(t, "every job that was paid for is done", len(w.paid)+len(j.Open()), 3)
	})
	w.settle(t, time.Hour)
	for _, j := range w.expectSound(t) {
		expect.Equal(t, "state", j.State(), job.Published)
	}
}
