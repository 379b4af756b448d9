package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/internal/sandbox"
	"github.com/minion-appliance/minion/internal/text"
)

// cachePath is where every sandbox's tools are told to keep what they fetch.
const cachePath = sandbox.Temp + "/cache"

var cacheEnv = []string{
	"XDG_CACHE_HOME=" + cachePath, "GOPATH=" + cachePath + "/go", "CARGO_HOME=" + cachePath + "/cargo", "npm_config_cache=" + cachePath + "/npm",
}

// These scripts copy from what a run of the setup command left. They run in a
// sandbox, since what was fetched may be a link to anywhere.
const (
	// copyAll copies the cache, and those ignored files that the checkout lacks.
	copyAll = `set -e
cp -a /fetched` + cachePath + `/. ` + cachePath + `
cd /fetched` + source.CheckoutPath + `
git ls-files -z --others --ignored --exclude-standard --directory >/tmp/fetched
tar -c --null -T /tmp/fetched | tar -x --skip-old-files -C ` + source.CheckoutPath

	// copyDownloads copies only the folders in which package managers keep what they have downloaded.
	copyDownloads = `set -e
cd /fetched` + cachePath + `
for dir in npm/_cacache go/pkg/mod cargo/registry cargo/git yarn pnpm node/corepack pip uv; do
	if [ -d "$dir" ]; then cp -a --parents "$dir" ` + cachePath + `; fi
done`
)

// offlineEnv has package managers use their caches without asking a registry first.
var offlineEnv = []string{"npm_config_offline=true", "CARGO_NET_OFFLINE=true", "UV_OFFLINE=1"}

// A setup is a job's setup command, and what has come of it.
type setup struct {
	command job.Check
	pinned  setupRun
	reads   reads // of the run on the pinned commit
	// repeated is the latest run on a candidate.
	repeated setupRun
}

// A setupRun is what one run of the setup command has left.
type setupRun struct {
	commit string // of the candidate; empty for the pinned one
	result job.CheckResult
	mounts []sandbox.Mount // read-only, below /fetched
}

// cache makes an empty one.
func (w *workspace) cache(name string) (sandbox.Mount, error) {
	dir := filepath.Join(w.dir, name+"-cache")
	return sandbox.Mount{Host: dir, Path: cachePath, Writable: true}, errors.Join(sandbox.Remove(dir), os.Mkdir(dir, 0o755), w.local.host.Lend(dir))
}

func (w *workspace) Setup(ctx context.Context, command job.Check, proxy http.Handler) (job.CheckResult, error) {
	mounts, err := w.checkout(ctx, "setup", nil, true)
	cache, cacheErr := w.cache("setup")
	if err := errors.Join(err, cacheErr); err != nil {
		return job.CheckResult{}, err
	}
	mounts = append(mounts, cache)
	stopWatching := watchReads(mounts[0].Host)
	result, err := w.judge(ctx, command, tunnelled(w.command(command, mounts)), proxy)
	seen := stopWatching()
	if err != nil || result.Failure != "" {
		return result, err
	}
	w.setup = &setup{command: command, pinned: setupRun{mounts: asFetched(mounts)}, reads: seen}
	if seen.unknown { // every candidate will need a run of its own, so find out before anything is paid whether that can work
		const cause = "it uses Git, or could not be watched, so it must be repeated on each change with no network; and with none it fails: "
		if again, err := w.repeatSetup(ctx, nil, cause); err != nil || again.result.Failure != "" {
			return again.result, err
		}
	}
	w.mounts, err = w.furnish(ctx, "checkout", w.mounts, w.fetched(), copyAll)
	return result, err
}

// fetched is what Setup left of the pinned commit, or nil if the job has no setup.
func (w *workspace) fetched() []sandbox.Mount {
	if w.setup == nil {
		return nil
	}
	return w.setup.pinned.mounts
}

// setUpFor returns a run of the setup command in which nothing was built from other source than a candidate's.
func (w *workspace) setUpFor(ctx context.Context, candidate *job.Patch) (_ setupRun, err error) {
	s, files := w.setup, candidate.Net()
	if s == nil {
		return setupRun{}, nil
	}
	affected := slices.IndexFunc(files, s.reads.affectedBy)
	if affected < 0 {
		return s.pinned, nil
	}
	if s.repeated.commit == "" || s.repeated.commit != candidate.Commit {
		cause := fmt.Sprintf("it could not run. What setup makes depends on %s, so setup was repeated on the change, with no network, and failed: ", text.Line(string(files[affected].Path), 200))
		if s.repeated, err = w.repeatSetup(ctx, candidate, cause); err == nil {
			s.repeated.commit = candidate.Commit
		}
	}
	return s.repeated, err
}

// repeatSetup runs the setup command on a candidate, or on the pinned commit if that is nil. It gets
// no network, since it may run the model's code. cause goes before the reason for which it fails.
func (w *workspace) repeatSetup(ctx context.Context, candidate *job.Patch, cause string) (setupRun, error) {
	mounts, err := w.checkout(ctx, "setup-again", candidate, true)
	if err == nil {
		mounts, err = w.furnish(ctx, "setup-again", mounts, w.fetched(), copyDownloads)
	}
	if err != nil {
		return setupRun{}, err
	}
	spec := w.command(w.setup.command, mounts)
	spec.Env = lastOfEach(slices.Concat(spec.Env, offlineEnv))
	result, err := w.judge(ctx, w.setup.command, spec, http.NotFoundHandler())
	if result.Failure != "" {
		result.Failure = cause + result.Failure
	}
	return setupRun{result: result, mounts: asFetched(mounts)}, err
}

// asFetched shows the folders of a setup run to another sandbox.
func asFetched(mounts []sandbox.Mount) (fetched []sandbox.Mount) {
	for _, m := range mounts {
		if m.Writable || m.Path == source.CheckoutPath+"/.git" {
			fetched = append(fetched, sandbox.Mount{Host: m.Host, Path: "/fetched" + m.Path})
		}
	}
	return fetched
}

// furnish gives a fresh, writable checkout a cache of its own, and has a script copy into both from a setup run.
func (w *workspace) furnish(ctx context.Context, name string, mounts, fetched []sandbox.Mount, script string) ([]sandbox.Mount, error) {
	if fetched == nil {
		return mounts, nil
	}
	cache, err := w.cache(name)
	if err != nil {
		return nil, err
	}
	mounts = append(slices.Clip(mounts), cache)
	spec := w.local.jail([]string{"sh", "-c", script})
	spec.Mounts = slices.Concat(spec.Mounts, mounts, fetched)
	if err := w.run(ctx, spec, http.NotFoundHandler(), io.Discard); err != nil {
		return nil, fmt.Errorf("copy what setup fetched: %w", err)
	}
	return mounts, nil
}
