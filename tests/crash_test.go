//go:build linux

package tests

import (
	"crypto/rand"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

// awaitExits waits for processes that are not ours to reap.
func awaitExits(t *testing.T, pids []string) {
	t.Helper()
	for _, pid := range pids {
		number, _ := strconv.Atoi(pid)
		fd, err := unix.PidfdOpen(number, 0)
		if err != nil {
			continue // it has gone
		}
		n := -1
		for n < 0 { // a signal interrupts the wait
			n, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(patience.Milliseconds()))
		}
		expect.Equal(t, "process "+pid+" has ended", n, 1)
		expect.NoError(t, unix.Close(fd))
	}
}

func TestKillDuringTheCall(t *testing.T) {
	eachProvider(t, func(t *testing.T, p modelapi.Provider) {
		w := newWorldWith(t, p)
		daemon := "daemon-" + rand.Text()
		w.configure("[sandbox]", `inner = "off"`)
		w.play(model.Script{
			Run:    []string{"setsid sh -c 'while :; do sleep 1; done' " + daemon + " </dev/null >/dev/null 2>&1 & sleep 0.1"},
			Faults: []model.Fault{{Request: 2, Stall: true}},
		})
		seen := w.holdModel()
		seen.release()
		w.ask()
		pass := w.start("once")
		await(t, seen.arrived, "the first request")
		await(t, seen.arrived, "the second request")
		running := processesNamed(t, daemon)
		if len(running) == 0 {
			t.Fatal("the model's command is not running")
		}
		pass.kill()
		awaitExits(t, running)

		w.once()
		w.once()

		w.expectJobs("lost/call_lost")
		w.tally(1, 0, 1)
		expect.Contains(t, w.posts(hub.Comment)[0].Body, " failure -->", "never repeats paid work")
		usage := w.job("1").Usage
		expect.Equal(t, "tokens that were seen", usage.Total(), model.Usage.Total())
		expect.Equal(t, "incomplete", usage.Incomplete, true)
		left, err := os.ReadDir(filepath.Join(w.Dir, "var", "work"))
		expect.NoError(t, err)
		expect.Equal(t, "workspaces left", len(left), 0)
	})
}

// killAt kills a pass while GitHub has one of its requests, which then has its
// effect or not.
func (w *world) killAt(match string, applied bool, pass func() *process) {
	held, served := w.newHold(), make(chan struct{})
	var target *http.Request
	w.Hub.Observe(func(e hub.Exchange) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if e.Request == target {
			close(served)
		}
	})
	w.Hub.Inject(hub.Fault{Match: match, Times: 1, Apply: applied, Drop: true, Before: func(r *http.Request) {
		w.mu.Lock()
		target = r
		w.mu.Unlock()
		held.keep(r)
	}})
	running := pass()
	await(w.t, held.arrived, "the request "+match)
	running.kill()
	held.release()
	await(w.t, served, "the end of the request")
}

func TestKillOnceTheResultIsSaved(t *testing.T) {
	w := newWorld(t)
	call := w.holdModel()
	w.ask()
	pass := w.start("once")
	await(t, call.arrived, "the call")
	// The next thing that is asked of GitHub is the check before publishing.
	w.killAt("^GET "+repoPath+"$", false, func() *process { call.release(); return pass })
	w.expectJobs("publishing")

	w.once()
	w.once()

	w.expectJobs("published")
	w.tally(1, 1, 0)
}

func TestKillAtARequest(t *testing.T) {
	for name, c := range map[string]struct {
		match   string
		applied bool
		state   string
		reviews int
	}{
		"reading the thread":    {"^GET .*/issues/2$", false, "published", 1},
		"the reaction":          {"^POST .*/reactions$", true, "published", 1},
		"the fetch":             {"git-upload-pack$", false, "published", 1},
		"a review that lands":   {postReview, true, "published", 1},
		"a review that is lost": {postReview, false, "unconfirmed/write_unconfirmed", 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.configure("", "publication_grace_seconds = 1")
			w.ask()
			w.killAt(c.match, c.applied, func() *process { return w.start("once") })
			w.once()
			w.once()
			w.expectJobs(c.state)
			w.tally(1, c.reviews, 0)
		})
	}
}

func TestKillAtTheFixedReply(t *testing.T) {
	w := newWorld(t)
	w.Hub.Say(w.Issue, w.Writer, review)
	w.killAt("^POST .*/comments$", true, func() *process { return w.start("once") })
	w.once()
	expect.Equal(t, "replies", len(w.Hub.Posts(w.Issue, w.Bot, hub.Comment)), 1)
	expect.Contains(t, w.job("1").PostURL, "#issuecomment-")
}

func TestGitHubFaults(t *testing.T) {
	for name, c := range map[string]struct {
		fault          hub.Fault
		state          string
		posts, reviews int
		replies        int
	}{
		"502 after the review was stored": {hub.Fault{Match: postReview, Apply: true, Status: 502}, "published", 1, 1, 0},
		"an empty 200":                    {hub.Fault{Match: postReview, Apply: true, Status: 200}, "published", 1, 1, 0},
		"502 and nothing stored":          {hub.Fault{Match: postReview, Status: 502}, "unconfirmed/write_unconfirmed", 1, 0, 0},
		"a rate limit":                    {hub.Fault{Match: postReview, Status: 429, Header: http.Header{"Retry-After": {"1"}}}, "published", 2, 1, 0},
		"a redirect":                      {hub.Fault{Match: postReview, Status: 302, Header: http.Header{"Location": {repoPath + "/pulls/2"}}}, "published", 2, 1, 0},
		"400":                             {hub.Fault{Match: postReview, Status: 400}, "failed/write_rejected", 1, 0, 1},
		"a failed reaction":               {hub.Fault{Match: "^POST .*/reactions$", Status: 500}, "published", 1, 1, 0},
		"a failed fetch":                  {hub.Fault{Match: "/info/refs$", Status: 503}, "published", 1, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.configure("", "publication_grace_seconds = 1")
			c.fault.Times = 1
			w.Hub.Inject(c.fault)
			asked := w.ask()
			w.once()
			w.expectJobs(c.state)
			w.tally(1, c.reviews, c.replies)
			expect.Equal(t, "attempts to post", w.hits("POST", "/reviews"), c.posts)
			expect.Equal(t, "reactions", w.reactions(asked), 1)
		})
	}
}

func TestNoModelStartsWhileTheReactionIsThrottled(t *testing.T) {
	w := newWorld(t)
	mend := w.Hub.Inject(hub.Fault{Match: "^POST .*/reactions$", Status: 429, Header: http.Header{"Retry-After": {"1"}}})
	w.ask()
	pass := w.start("once")
	pass.awaitLog("deferred job=1")
	w.expectJobs("queued")
	w.tally(0, 0, 0)
	mend()
	pass.wait(0)
	w.tally(1, 1, 0)
}

func TestRepositoryThatIsHiddenForAWhileLosesNoResult(t *testing.T) {
	w := newWorld(t)
	held := w.holdModel()
	w.ask()
	pass := w.start("once")
	await(t, held.arrived, "the call")
	w.Hub.Inject(hub.Fault{Match: "^GET " + repoPath + "$", Times: 1, Status: 404})
	held.release()
	pass.wait(0)
	w.tally(1, 1, 0)
}

func TestServiceWaitsForGitHubAtItsStart(t *testing.T) {
	w := newWorld(t)
	w.Hub.Inject(hub.Fault{Match: "^GET /user$", Times: 2, Status: 503})
	w.start("once").wait(1)
	w.start("serve").awaitLog("serving")
}

func TestSignalDuringTheStartBeginsNoWork(t *testing.T) {
	w := newWorld(t)
	w.ask()
	w.killAt("git-upload-pack$", false, func() *process { return w.start("once") })
	for _, verb := range []string{"serve", "once"} {
		held := w.newHold()
		w.Hub.Inject(hub.Fault{Match: "^GET /user$", Times: 1, Before: held.keep})
		starting := w.start(verb)
		await(t, held.arrived, "the sign-in")
		starting.terminate()
		starting.awaitLog("finishing the running jobs")
		held.release()
		starting.wait(0)
	}
	w.tally(0, 0, 0)
}

func TestStop(t *testing.T) {
	w := newWorld(t)
	w.play(model.Script{Run: []string{"sleep 600"}})
	w.ask()
	service := w.start("serve")
	service.awaitLog("call_opened")
	tail := w.start("jobs", "tail", "1")
	tail.awaitOutput(&tail.stdout, "sleep 600")

	expect.Contains(t, w.run("jobs", "stop", "1").stdout.String(), "Job 1 is stopped; the stop is confirmed.")
	tail.wait(0)
	w.tally(1, 0, 1)
	service.terminate()
	service.wait(0)
	w.expectJobs("stopped/stopped")
}

func TestStopWithoutAService(t *testing.T) {
	w := newWorld(t)
	w.ask()
	w.killAt("git-upload-pack$", false, func() *process { return w.start("once") })
	expect.Contains(t, w.run("jobs", "stop", "1").stdout.String(), "confirmed")
	w.once()
	w.expectJobs("stopped/stopped")
	w.tally(0, 0, 1)
}

func TestFirstSignalDrains(t *testing.T) {
	w := newWorld(t)
	w.configure("", "max_concurrent_jobs = 1")
	held := w.holdModel()
	w.ask()
	service := w.start("serve")
	await(t, held.arrived, "the call")
	w.ask()
	service.awaitLog("acknowledged job=2")
	service.terminate()
	service.awaitLog("finishing the running jobs")
	held.release()
	service.wait(0)
	w.expectJobs("published", "queued")
}

func TestSecondSignalStops(t *testing.T) {
	w := newWorld(t)
	w.play(model.Script{Run: []string{"sleep 600"}})
	w.ask()
	service := w.start("serve")
	service.awaitLog("call_opened")
	tail := w.start("jobs", "tail", "1")
	tail.awaitOutput(&tail.stdout, "sleep 600")
	service.terminate()
	service.awaitLog("finishing the running jobs")
	service.terminate()
	service.wait(0)
	w.expectJobs("stopped/shutdown")

	w.once()
	tail.wait(0) // it has followed the job across the restart
	w.tally(1, 0, 1)
}

func TestSecondOnceLeavesAtOnce(t *testing.T) {
	w := newWorld(t)
	held := w.holdModel()
	w.ask()
	first := w.start("once")
	await(t, held.arrived, "the call")
	before := w.read("github.jsonl")

	expect.Contains(t, w.once().stderr.String(), "another minion is running")
	expect.Contains(t, w.start("serve").wait(1).stderr.String(), "stop it first")

	expect.Equal(t, "requests to GitHub", w.read("github.jsonl"), before)
	held.release()
	first.wait(0)
	w.tally(1, 1, 0)
}
