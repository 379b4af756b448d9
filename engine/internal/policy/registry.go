// Package policy puts the engine's questions to the operator's policies, and
// sees that their answers only ever narrow.
package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/roster"
	"github.com/minion-appliance/minion/internal/store"
	"github.com/minion-appliance/minion/policyhooks"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// A Home is the service that a Registry works for.
type Home struct {
	// Store keeps the modules, so that a job has those that it was accepted
	// with, whatever happens to their files.
	Store   *store.Store
	Journal *journal.Journal
	Log     *slog.Logger
}

// A Registry holds the policies for new jobs, and those that open jobs still
// have. It is safe for concurrent use.
type Registry struct {
	// Blind, if set before Load, says that the broker cannot see tool calls.
	Blind bool

	cacheDir string
	home     *Home // nil outside the service

	loading          sync.Mutex // one Load at a time, and none after Close
	closed           bool
	inUse            sync.RWMutex // read-held by calls, so that no module is closed under one
	mu               sync.Mutex
	listed, uploaded []job.Policy
	modules          map[variant]*module

	failures failures
}

// A variant is a module with its limits.
type variant struct {
	digest    string
	fuel      int64
	memoryMiB int
}

func variantOf(p job.Policy) variant { return variant{p.Digest, p.Fuel, p.MemoryMiB} }

type module struct {
	once   sync.Once
	policy *policyhooks.Policy
	err    error
}

// NewRegistry returns a registry with no policies. home may be nil.
func NewRegistry(cacheDir string, home *Home) *Registry {
	return &Registry{cacheDir: cacheDir, home: home, modules: map[variant]*module{}, failures: failures{causes: map[hookKey]string{}}}
}

// open returns a module, and loads it the first time with what read gives.
func (r *Registry) open(ctx context.Context, v variant, read func() ([]byte, error)) (*policyhooks.Policy, error) {
	r.mu.Lock()
	m := r.modules[v]
	if m == nil {
		m = &module{}
		r.modules[v] = m
	}
	r.mu.Unlock()
	m.once.Do(func() {
		var binary []byte
		if binary, m.err = read(); m.err == nil {
			m.policy, m.err = policyhooks.Load(ctx, binary, policyhooks.Options{Fuel: v.fuel, MemoryMiB: v.memoryMiB, CacheDir: r.cacheDir})
		}
	})
	return m.policy, m.err
}

// Load makes the file's policies those of new jobs: all of them, or after an error none.
func (r *Registry) Load(ctx context.Context, listed []config.Policy) error {
	return r.replace(ctx, &r.listed, listed)
}

// LoadUploaded is Load for those of the dashboard, which are asked after the file's.
func (r *Registry) LoadUploaded(ctx context.Context, uploaded []config.PolicyEdit) error {
	return r.replace(ctx, &r.uploaded, config.Uploads(uploaded))
}

func (r *Registry) replace(ctx context.Context, current *[]job.Policy, configured []config.Policy) error {
	r.loading.Lock()
	defer r.loading.Unlock()
	if r.closed {
		return errors.New("minion is shutting down")
	}
	defer r.closeUnused()
	var loaded []job.Policy
	var failures []error
	for _, c := range configured {
		p, err := r.load(ctx, c)
		if loaded = append(loaded, p); err != nil {
			failures = append(failures, fmt.Errorf("the policy %s (%s): %w", c.Name, cmp.Or(c.Module, "uploaded"), err))
		}
	}
	if failures != nil {
		return errors.Join(failures...)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	*current = loaded
	return nil
}

func (r *Registry) read(c config.Policy) ([]byte, error) {
	if !c.Uploaded {
		return policyhooks.ReadModule(c.Module)
	}
	binary, _, err := roster.Modules(r.home.Store).Get(c.SHA256)
	return binary, err
}

func (r *Registry) load(ctx context.Context, c config.Policy) (job.Policy, error) {
	binary, err := r.read(c)
	if errors.Is(err, fs.ErrNotExist) {
		return job.Policy{}, errors.New("there is no such file; correct module, or run `minion policy build`")
	} else if err != nil {
		return job.Policy{}, err
	}
	p := job.Policy{Name: c.Name, Digest: policyhooks.Digest(binary), Settings: c.Settings, Fuel: c.Fuel, MemoryMiB: c.MemoryMiB}
	if c.SHA256 != "" && c.SHA256 != p.Digest {
		return p, fmt.Errorf("its SHA-256 is %s, not the pinned one; if you meant to change it, change sha256 too", p.Digest)
	}
	opened, err := r.open(ctx, variantOf(p), func() ([]byte, error) { return binary, nil })
	if err != nil {
		return p, err
	}
	if p.Hooks = opened.Hooks(); r.Blind && slices.Contains(p.Hooks, abi.AdmitToolCall) {
		return p, errors.New(`it answers admit_tool_call, and with auth = "login" the broker cannot see tool calls; remove it, or use an API key`)
	} else if r.home != nil {
		err = r.home.Store.PutModule(p.Digest, binary)
	}
	return p, err
}

// needed lists the policies of new jobs and of open ones.
func (r *Registry) needed() []job.Policy {
	needed := r.Current()
	if r.home != nil {
		for _, j := range r.home.Journal.Open() {
			needed = append(needed, j.Policies...)
		}
	}
	return needed
}

// closeUnused may close one that a job is just being accepted with. That is
// then opened again, from the store.
func (r *Registry) closeUnused() {
	needed := r.needed()
	r.closeIf(func(v variant) bool {
		return !slices.ContainsFunc(needed, func(p job.Policy) bool { return variantOf(p) == v })
	})
}

func (r *Registry) closeIf(unused func(variant) bool) {
	r.inUse.Lock()
	defer r.inUse.Unlock()
	for v, m := range r.modules {
		if m.err != nil || unused(v) {
			if delete(r.modules, v); m.policy != nil {
				m.policy.Close()
			}
		}
	}
}

// Close frees the modules, and drops from the store those that no open job has.
// No job may be under way.
func (r *Registry) Close() {
	r.loading.Lock()
	defer r.loading.Unlock()
	r.closed = true
	r.closeIf(func(variant) bool { return true })
	if r.home == nil {
		return
	}
	var digests []string
	for _, p := range r.needed() {
		digests = append(digests, p.Digest)
	}
	if err := r.home.Store.KeepModules(digests); err != nil {
		r.home.Log.Warn("cannot remove old policy modules", "cause", err)
	}
}

// Current returns the policies for a new job.
func (r *Registry) Current() []job.Policy {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Concat(r.listed, r.uploaded)
}

// String lists the current policies and their hooks.
func (r *Registry) String() string {
	var each []string
	for _, p := range r.Current() {
		each = append(each, fmt.Sprintf("%s %.12s %v", p.Name, p.Digest, p.Hooks))
	}
	if each == nil {
		return "none"
	}
	return strings.Join(each, ", ")
}

// call puts a document to one policy, with that policy's settings.
func (r *Registry) call(p job.Policy, hook abi.Hook, document []byte) (outcome policyhooks.Outcome) {
	defer func() { r.failures.record(p, hook, outcome) }()
	r.inUse.RLock()
	defer r.inUse.RUnlock()
	opened, err := r.open(context.Background(), variantOf(p), func() ([]byte, error) { return r.home.Store.Module(p.Digest) })
	if err == nil {
		document, err = policyhooks.WithSettings(document, p.Settings)
	}
	if err != nil {
		return policyhooks.Outcome{Err: err}
	}
	return opened.Call(hook, document)
}

// TrySamples asks each current policy with its settings, which finds wrong
// settings before they block a request.
func (r *Registry) TrySamples() error {
	var failures []error
	for _, p := range r.Current() {
		for _, hook := range p.Hooks {
			if o := r.call(p, hook, policyhooks.Sample(hook)); o.Err != nil {
				failures = append(failures, fmt.Errorf("the policy %s fails on the sample for %s, so check its settings: %s", p.Name, hook, o.Failure()))
				break
			}
		}
	}
	return errors.Join(failures...)
}
