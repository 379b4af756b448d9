package service

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble"
	"github.com/cockroachdb/pebble/vfs"

	"github.com/minion-appliance/minion/engine/internal/broker"
	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/policy"
	"github.com/minion-appliance/minion/engine/internal/pool"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/skill"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/engine/internal/work"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/store"
)

// These tests run the real service in a world of stand-ins: the simulated
// GitHub without a network, an executor without a CLI, Pebble in memory, and
// the clock of testing/synctest. Each life of the process is one bubble, so its
// clock can be set anew. All that a world does follows from its seed.

// What TestMain prepares.
var (
	stateDir string
	// change is every job's source.
	change *source.Change
	origin git.Repo
)

func TestMain(m *testing.M) {
	err := prepare()
	status := 1
	if err == nil {
		status = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, "cannot run the simulation:", err)
	}
	_ = os.RemoveAll(stateDir)
	os.Exit(status)
}

func prepare() (err error) {
	if stateDir, err = os.MkdirTemp("", "minion-simulation-"); err != nil {
		return err
	}
	ctx := context.Background()
	if origin, err = git.Init(ctx, filepath.Join(stateDir, "origin.git")); err != nil {
		return err
	}
	commit := git.Commit{
		Ref: "refs/heads/main", Author: "writer <writer@example.com>", At: epoch,
		Files: []git.File{git.Text("cart.go", strings.Repeat("//\n", 30)), git.Text("go.mod", strings.Repeat("//\n", 5))},
	}
	base, err := origin.Commit(ctx, commit)
	if err != nil {
		return err
	}
	// Line 10 of cart.go changes, and the diff of huge.txt is more than GitHub shows.
	commit.Ref, commit.Parent = "refs/heads/topic", base
	commit.Files = []git.File{
		git.Text("cart.go", strings.Repeat("//\n", 9)+"// changed\n"+strings.Repeat("//\n", 20)), git.Text("huge.txt", strings.Repeat("\n", 20_001)),
	}
	head, err := origin.Commit(ctx, commit)
	if err != nil {
		return err
	}
	pull := request.Thread{Kind: request.PullRequest, Head: head, Base: base, BaseBranch: "main"}
	change, err = source.NewMirrors(filepath.Join(stateDir, "mirrors"), source.DefaultLimits).Fetch(ctx, request.Repository{ID: 1, CloneURL: origin.GitDir}, "", pull)
	if err == nil {
		_, err = skill.Library(filepath.Join(stateDir, "skills")).Install(ctx, auditSkill())
	}
	return err
}

func auditSkill() string {
	dir, _ := filepath.Abs("../../../internal/rehearsal/standin/security-audit")
	return dir
}

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

type world struct {
	seed     uint64
	settings string // the top of the configuration
	misspelt string // is added to each repository's name there
	hub      *hub.Hub
	disk     *disk

	bot, owner, writer *hub.User
	listed             []*hub.Repository
	forks              map[*hub.Repository]*hub.Repository
	// plans are what people will do, in order.
	plans []plan
	// now is the true time between two lives, and skew how far the local clock is behind it.
	now  time.Time
	skew time.Duration

	// cutsPower is asked at each point where that matters.
	cutsPower func(point string) bool
	// faultRate is the share of requests that go wrong.
	faultRate float64
	// providerDown is asked for each request to the provider, by its name.
	providerDown func(request string) bool
	// twoTurns has each call make an early request before the one that is answered.
	twoTurns bool
	// busyUntil is how long each repository's mirror is in a long fetch.
	busyUntil map[int64]time.Duration
	// script gives members of the answer to a command's nth call, in place of the usual ones.
	script func(command string, n int) members

	mu         sync.Mutex
	dead       bool
	kill       func()
	rolls      map[string]int
	trace      []string
	violations []string
	commands   []*command
	prompts    []string
	paid       map[string]int
	pushes     map[string]int
	// seen holds what was "checked COMMIT", "reviewed COMMIT" and "worked on COMMAND/TASK".
	seen map[string]bool
	// costly holds the times of the requests that count against the rate limit.
	costly  []time.Time
	refused int // by a rate limit
}

type plan struct {
	at time.Duration // after the epoch
	do func()
}

func newWorld(seed uint64, repositories int) *world {
	w := &world{
		seed: seed, hub: hub.New("https://github.test", ""), now: epoch, forks: map[*hub.Repository]*hub.Repository{},
		rolls: map[string]int{}, paid: map[string]int{}, pushes: map[string]int{}, seen: map[string]bool{}, cutsPower: func(string) bool { return false },
		script: func(string, int) members { return nil }, providerDown: func(string) bool { return false },
	}
	w.disk = &disk{MemFS: vfs.NewStrictMem(), reach: w.reach}
	w.bot, w.owner, w.writer = w.hub.AddUser(5, "minion-bot"), w.hub.AddUser(77, "acme"), w.hub.AddUser(7, "writer")
	w.hub.SetPollInterval(60)
	w.hub.SetLimits(hub.GitHubs)
	for range repositories {
		w.listed = append(w.listed, w.addRepository(w.owner))
	}
	return w
}

func (w *world) addRepository(owner *hub.User) *hub.Repository {
	id := int64(1000 + 2*len(w.forks))
	r, fork := w.hub.AddBare(id, owner, fmt.Sprint("r", id)), w.hub.AddBare(id+1, w.bot, fmt.Sprint("r", id))
	r.Roles[w.bot], r.Roles[w.writer], r.Refs["refs/heads/main"] = "write", "write", change.Head
	r.Git, fork.Parent, w.forks[r] = origin, r, fork
	return r
}

func (w *world) config(t *testing.T) *config.Config {
	var text strings.Builder
	fmt.Fprintf(&text, `%s
bot_login = "minion-bot"
state_dir = %q
start_at = %s
commands = { review = {}, fix = {}, audit = {}, address = {}, deliver = {}, security-audit = { skills = [%q] } }
`, w.settings, stateDir, epoch.Format(time.RFC3339), auditSkill())
	for _, r := range w.listed {
		fmt.Fprintf(&text, "[[repositories]]\nname = \"%s/r%d%s\"\nid = %[2]d\nowner_id = %[4]d\nactions = [\"review\", \"fix\", \"audit\", \"security-audit\", \"address\", \"deliver\"]\n"+
			"checks = [{ id = \"test\", command = [\"true\"] }]\n", r.Owner.Login, r.ID, w.misspelt, r.Owner.ID)
	}
	c, err := config.Parse("/minion.toml", []byte(text.String()))
	expect.NoError(t, err)
	return c
}

// dice depend on the seed, their purpose and how often that has come up, and
// so not on the order in which goroutines ask for them.
func (w *world) dice(purpose string) *rand.Rand {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.dead { // how far a dead process gets is a race
		w.rolls[purpose]++
	}
	sum := fnv.New64a()
	fmt.Fprint(sum, purpose, "/", w.rolls[purpose])
	return rand.New(rand.NewPCG(w.seed, sum.Sum64()))
}

// upTo is a duration to the nanosecond. No two goroutines that sleep for one wake together.
func upTo(dice *rand.Rand, most time.Duration) time.Duration {
	return 1 + time.Duration(dice.Int64N(int64(most)))
}

// clock is the true time since the epoch, within a life.
func (w *world) clock() time.Duration { return time.Since(epoch) + w.skew }

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) note(format string, args ...any) {
	w.locked(func() { w.trace = append(w.trace, fmt.Sprintf("%s %s", w.clock(), fmt.Sprintf(format, args...))) })
}

func (w *world) violate(format string, args ...any) {
	w.locked(func() { w.violations = append(w.violations, fmt.Sprintf(format, args...)) })
}

// reach may cut the power, and reports whether the process is still alive.
func (w *world) reach(point string) (alive bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.dead && w.kill != nil && w.cutsPower(point) {
		w.dead, w.trace = true, append(w.trace, fmt.Sprintf("%s the power is cut %s", w.clock(), point))
		w.disk.SetIgnoreSyncs(true)
		w.kill()
	}
	return !w.dead
}

func (w *world) isDead() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.dead
}

// sleep takes no time in a dead process.
func (w *world) sleep(d time.Duration) {
	if !w.isDead() {
		time.Sleep(d)
	}
}

// plan has people do something. Call it between lives.
func (w *world) plan(at time.Duration, do func()) {
	w.plans = append(w.plans, plan{at, do})
	slices.SortStableFunc(w.plans, func(a, b plan) int { return cmp.Compare(a.at, b.at) })
}

// wait lets time pass and people act, unless ended is closed first.
func (w *world) wait(d time.Duration, ended <-chan struct{}) bool {
	for until := w.clock() + d; w.clock() < until; {
		next := until
		if len(w.plans) > 0 {
			next = min(next, w.plans[0].at)
		}
		select {
		case <-ended:
			return false
		case <-time.After(next - w.clock()):
		}
		for ; len(w.plans) > 0 && w.plans[0].at <= w.clock(); w.plans = w.plans[1:] {
			w.plans[0].do()
		}
	}
	return true
}

// tick is odd, so that it never falls together with one of the service's timers.
const tick = 5*time.Second + 123457

// A life is one run of the process.
type life struct {
	down time.Duration // before it starts
	jump time.Duration // of the local clock
	once bool
	// until ends a service, with a drain. It is asked every few seconds.
	until func(*Service) bool
}

func (w *world) live(t *testing.T, l life) {
	t.Helper()
	c := w.config(t)
	w.skew -= l.jump
	w.hub.Advance(-l.jump)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(w.now.Add(-w.skew)))
		w.wait(l.down+time.Nanosecond, nil)
		db := w.open(t)
		ctx, kill := context.WithCancel(context.Background())
		defer kill()
		w.locked(func() { w.kill = kill })
		w.note("a life begins")
		s, drain, ended := w.service(t, c, db), make(chan struct{}), make(chan struct{})
		go func() {
			defer close(ended)
			if l.once {
				_ = s.Once(ctx, drain) // a poll may fail
			} else if err := s.Serve(ctx, drain); err != nil {
				w.violate("the service failed: %v", err)
			}
		}()
		for w.wait(tick, ended) && (l.once || w.isDead() || !l.until(s)) {
			continue
		}
		close(drain)
		w.wait(time.Hour, ended)
		w.locked(func() { w.kill = nil })
		expect.NoError(t, db.Close())
		// A dead process may or may not have begun one more request, which takes a nanosecond to fail.
		if w.now = time.Now().Add(w.skew).Truncate(time.Second).Add(time.Second); w.dead {
			w.disk.ResetToSyncedState()
			w.disk.SetIgnoreSyncs(false)
			w.dead = false
		}
	})
}

func (w *world) service(t *testing.T, c *config.Config, db *store.Store) *Service {
	log := slog.New(slog.NewTextHandler(traceWriter{w}, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey || a.Key == "folder" {
			return slog.Attr{}
		}
		return a
	}}))
	state, err := Load(db, c, log)
	expect.NoError(t, err)
	client, err := forge.New("https://github.test/", network{w}, func(context.Context) (string, error) { return w.bot.Token, nil })
	expect.NoError(t, err)
	model := job.Model{Provider: modelapi.Codex, Name: "m"}
	o := Outside{
		Hub: client, Bot: forge.Identity{Account: request.Account{ID: w.bot.ID, Login: w.bot.Login}, Scopes: []string{"repo", "workflow"}},
		Sources: sources{w}, Pool: pool.New(c, log), Providers: provider{w}, Policies: policy.NewRegistry("", nil), Main: model,
		Secrets: func(context.Context) []string { return nil }, Room: func() error { return nil },
		Account: func(context.Context, job.Role, modelapi.Provider) (work.Account, error) {
			return work.Account{Upstream: broker.Upstream{Provider: modelapi.Codex, BaseURL: "https://provider.test/v1", Key: "the-key"}}, nil
		},
	}
	o.Pool.UseLocal(workshop{w})
	if c.Rounds.Critic.Provider != "" {
		o.Critic = model
	}
	s := New(c, log, state, o)
	for move, step := range s.Scheduler.Steps { // steps that are started together would race
		s.Scheduler.Steps[move] = func(ctx context.Context, j job.Job) error {
			time.Sleep(time.Nanosecond)
			w.sleep(upTo(w.dice(fmt.Sprint("step ", j.Request.Key(), j.Events)), 10*time.Millisecond))
			if move == job.Post && j.Outcome == nil {
				w.reach("as a result is laid out")
			}
			return step(ctx, j)
		}
	}
	return s
}

// A traceWriter takes the service's log.
type traceWriter struct{ *world }

func (w traceWriter) Write(line []byte) (int, error) {
	if !w.isDead() && !bytes.Contains(line, []byte("report")) { // worlds share the reports' folder
		w.note("%s", bytes.TrimSpace(line))
	}
	return len(line), nil
}

// open gives each table a single block. For a second one Pebble would take a
// channel from a global pool, and a channel cannot pass from bubble to bubble.
func (w *world) open(t *testing.T) *store.Store {
	t.Helper()
	cache := pebble.NewCache(1 << 30)
	defer cache.Unref()
	db, err := store.OpenOn(w.disk, "/store", func(o *pebble.Options) {
		o.Cache, o.Levels = cache, []pebble.LevelOptions{{BlockSize: 1 << 27}}
	})
	expect.NoError(t, err)
	return db
}

// read opens the store between two lives.
func (w *world) read(t *testing.T, use func(*store.Store, *journal.Journal)) {
	t.Helper()
	db := w.open(t)
	defer db.Close()
	jobs, err := journal.Load(db, slog.New(slog.DiscardHandler))
	expect.NoError(t, err)
	use(db, jobs)
}
