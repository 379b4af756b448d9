package service

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
)

var (
	seeds     = flag.Int("seeds", 300, "how many worlds to simulate")
	firstSeed = flag.Uint64("seed", 1, "the first of them")
)

const (
	// People are busy for a while, and things go wrong for longer.
	busy   = 8 * time.Minute
	stormy = 12 * time.Minute
)

// simulate makes up a world, and lives through it.
func simulate(t *testing.T, seed uint64) *world {
	dice := rand.New(rand.NewPCG(seed, 0))
	w := newWorld(seed, 1+dice.IntN(2))
	w.settings = fmt.Sprintf("max_concurrent_jobs = %d\nmax_open_jobs = %d\nadversarial = %q", 1+dice.IntN(3), 2+dice.IntN(8), pick(dice, "", "", "codex"))
	w.settings += fmt.Sprint("\nmax_runtime_minutes = ", pick(dice, 20, 600))
	w.script = w.drawAnswer
	w.faultRate = pick(dice, 0, 0.01, 0.04, 0.08)
	w.planPeople(dice)
	crashRate, crashes := pick(dice, 0, 0.01, 0.04), rand.New(rand.NewPCG(seed, 1))
	w.cutsPower = func(string) bool { return w.clock() < stormy && crashes.Float64() < crashRate }
	for w.now.Sub(epoch) < stormy {
		end := w.now.Sub(epoch) + upTo(dice, stormy)
		w.live(t, life{
			down: upTo(dice, pick(dice, time.Second, time.Minute)), once: dice.IntN(4) == 0,
			jump:  pick(dice, 0, 0, 0, 0, 0, -upTo(dice, 20*time.Minute), upTo(dice, 5*time.Minute), upTo(dice, 30*time.Hour)),
			until: func(*Service) bool { return w.clock() > end },
		})
	}
	w.settle(t, 12*time.Hour)
	return w
}

func pick[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

// drawAnswer has some answers be invalid at first, too long, or hold a line comment that GitHub refuses.
func (w *world) drawAnswer(command string, n int) members {
	switch dice := w.dice(fmt.Sprint("answer ", command, n)); dice.IntN(8) {
	case 0:
		return members{"findings": asJSON([]finding{findingAt("cart.go", 10, "Taken"), findingAt("huge.txt", 1, "Refused")})}
	case 1:
		long := asJSON(strings.Repeat("long ", 14_000))
		return members{"summary": long, "answer": long}
	case 2:
		if n == 1 {
			return members{"summary": "null", "answer": "null"}
		}
	}
	return nil
}

func (w *world) planPeople(dice *rand.Rand) {
	colleague, member, reader, stranger := w.hub.AddUser(8, "colleague"), w.hub.AddUser(9, "member"), w.hub.AddUser(10, "reader"), w.hub.AddUser(11, "stranger")
	for _, r := range w.listed {
		r.Roles[colleague], r.Roles[member], r.Roles[reader], r.PrivateMembers = "write", "write", "read", []*hub.User{member}
	}
	sometime := func(do func()) { w.plan(time.Second+upTo(dice, busy), do) }
	change := func(f func()) { sometime(func() { w.hub.Change(f) }) }
	for range 2 + dice.IntN(5) {
		r, author := pick(dice, w.listed...), pick(dice, w.writer, w.writer, colleague, colleague, member, reader, stranger)
		word, kind := pick(dice, "review", "review", "fix", "audit", "address", "deliver"), pick(dice, hub.Comment, hub.Comment, hub.IssueBody, hub.PullBody, hub.Review, hub.LineComment)
		if onPull := kind != hub.Comment && kind != hub.IssueBody; dice.IntN(8) > 0 && (word == "deliver" || (word == "fix" && onPull) || ((word == "review" || word == "address") && kind == hub.IssueBody)) {
			kind = hub.Comment // most commands fit their thread
		}
		at, fate, after, reuse := time.Second+upTo(dice, busy), dice.IntN(8), upTo(dice, 2*time.Minute), dice.IntN(3) == 0
		var c *command
		w.plan(at, func() {
			var thread *hub.Thread
			if last := len(r.Threads) - 1; reuse && last >= 0 && (kind == hub.Comment || r.Threads[last].Head != "") {
				thread = r.Threads[last]
			}
			c = w.ask(r, thread, author, word, kind)
		})
		if word == "deliver" && kind == hub.Comment {
			w.plan(at+upTo(dice, busy), func() { w.ask(r, c.post.Thread, w.writer, word, kind) })
		}
		w.plan(at+after, func() {
			switch {
			case fate == 0:
				w.hub.Edit(c.post, "Never mind.")
			case fate == 1 && kind == hub.Comment:
				w.hub.Delete(c.post)
			case fate == 2:
				w.note("%s is edited, and keeps its command", c.name)
				w.hub.Edit(c.post, c.post.Body+"\nAnd more.")
				w.locked(func() { c.edited = true })
				return
			case fate == 3:
				w.note("the thread of %s is locked", c.name)
				w.hub.Change(func() { c.post.Thread.Locked = true })
				return
			default:
				return
			}
			w.note("%s is withdrawn", c.name)
			w.lapse(func(other *command) bool { return other == c })
		})
	}
	for _, upset := range []func(){
		func() { change(func() { w.bot.Unnotified = true }) },
		func() { sometime(w.hub.RepeatNotifications) },
		func() { change(func() { w.writer.Login = "renamed" }) },
		func() {
			r := w.listed[0]
			change(func() {
				r.FormerName, r.Name, w.forks[r].FormerName, w.forks[r].Name = r.Name, "renamed", r.Name, "renamed"
			})
		},
		func() {
			var deliver func()
			at := upTo(dice, busy)
			w.plan(at, func() { deliver = w.hub.HoldNotifications() })
			w.plan(at+upTo(dice, 5*time.Minute), func() { deliver() })
		},
		func() {
			sometime(func() {
				w.note("colleague loses access")
				w.hub.Change(func() {
					for _, r := range w.listed {
						delete(r.Roles, colleague)
					}
				})
				w.lapse(func(c *command) bool { return c.post.Author == colleague })
			})
		},
	} {
		if dice.IntN(3) == 0 {
			upset()
		}
	}
}

func TestSimulation(t *testing.T) {
	var mu sync.Mutex
	ran, outcomes := 0, map[job.Reason]int{}
	t.Cleanup(func() {
		t.Logf("%d seeds: %v", ran, outcomes)
		if ran >= 300 && !t.Failed() { // worlds in which nothing goes wrong would prove nothing
			for _, reason := range []job.Reason{job.Posted, job.CallLost, job.CallFailed, job.WriteUnknown, job.Ineligible, job.WrongThread, job.OutOfTime, job.UnderWay} {
				expect.Equal(t, "some job ended as "+string(reason), outcomes[reason] > 0, true)
			}
		}
	})
	for seed := *firstSeed; seed < *firstSeed+uint64(*seeds); seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			jobs := simulate(t, seed).expectSound(t)
			mu.Lock()
			defer mu.Unlock()
			ran++
			for _, j := range jobs {
				outcomes[j.Outcome.Reason]++
			}
		})
	}
}

func TestSeedReplaysExactly(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed <= *firstSeed+uint64(*seeds/20); seed++ {
		first, second := simulate(t, seed).trace, simulate(t, seed).trace
		for i := range min(len(first), len(second)) {
			if first[i] != second[i] {
				t.Fatalf("seed %d: after\n%s\ncomes\n%s\nor\n%s", seed, strings.Join(first[max(0, i-8):i], "\n"), first[i], second[i])
			}
		}
		common := min(len(first), len(second))
		expect.Equal(t, fmt.Sprint("the end of seed ", seed), first[common-1:], second[common-1:])
	}
}
