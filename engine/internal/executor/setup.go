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
)

// cachePath is where every sandbox's tools are told to keep what they fetch.
const cachePath = sandbox.Temp + "/cache"

var cacheEnv = []string{
	"XDG_CACHE_HOME=" + cachePath, "GOPATH=" + cachePath + "/go", "CARGO_HOME=" + cachePath + "/cargo", "npm_config_cache=" + cachePath + "/npm",
}

// furnishScript copies the cache, and those ignored files that the checkout
// lacks. It runs in a sandbox, since what was fetched may be a link to anywhere.
const furnishScript = `set -e
cp -a /fetched` + cachePath + `/. ` + cachePath + `
cd /fetched` + source.CheckoutPath + `
git ls-files -z --others --ignored --exclude-standard --directory >/tmp/fetched
tar -c --null -T /tmp/fetched | tar -x --skip-old-files -C ` + source.CheckoutPath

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
	result, err := w.judge(ctx, command, tunnelled(w.command(command, mounts)), proxy)
	if err != nil || result.Failure != "" {
		return result, err
	}
	for _, m := range mounts {
		if m.Writable || m.Path == source.CheckoutPath+"/.git" {
			w.fetched = append(w.fetched, sandbox.Mount{Host: m.Host, Path: "/fetched" + m.Path})
		}
	}
	w.mounts, err = w.furnish(ctx, "checkout", w.mounts)
	return result, err
}

// furnish gives a fresh, writable checkout its own copy of what Setup fetched.
func (w *workspace) furnish(ctx context.Context, name string, mounts []sandbox.Mount) ([]sandbox.Mount, error) {
	if w.fetched == nil {
		return mounts, nil
	}
	cache, err := w.cache(name)
	if err != nil {
		return nil, err
	}
	mounts = append(slices.Clip(mounts), cache)
	spec := w.local.jail([]string{"sh", "-c", furnishScript})
	spec.Mounts = slices.Concat(spec.Mounts, mounts, w.fetched)
	if err := w.run(ctx, spec, http.NotFoundHandler(), io.Discard); err != nil {
		return nil, fmt.Errorf("copy what setup fetched: %w", err)
	}
	return mounts, nil
}
