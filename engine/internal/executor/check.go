package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/internal/sandbox"
	"github.com/minion-appliance/minion/internal/text"
)

// MaxCheckOutput is how much of a check's output is kept, and shown to the model.
const MaxCheckOutput = 16 << 10

func (w *workspace) Check(ctx context.Context, candidate *job.Patch, check job.Check) (job.CheckResult, error) {
	left, err := w.setUpFor(ctx, candidate)
	if err != nil || left.result.Failure != "" {
		return job.CheckResult{ID: check.ID, Failure: left.result.Failure, Output: left.result.Output}, err
	}
	mounts, err := w.checkout(ctx, "check", candidate, true)
	if err == nil {
		mounts, err = w.furnish(ctx, "check", mounts, left.mounts, copyAll)
	}
	if err != nil {
		return job.CheckResult{}, err
	}
	return w.judge(ctx, check, w.command(check, mounts), http.NotFoundHandler())
}

// command has a shell change folder, so that a candidate without that folder fails the check.
func (w *workspace) command(check job.Check, mounts []sandbox.Mount) sandbox.Spec {
	spec := w.local.jail(append([]string{"sh", "-c", `cd "$0" && exec "$@"`, path.Join(source.CheckoutPath, check.Dir)}, check.Command...))
	spec.Mounts = append(spec.Mounts, mounts...)
	return spec
}

// judge tells a command's own failure from the executor's.
func (w *workspace) judge(ctx context.Context, check job.Check, spec sandbox.Spec, broker http.Handler) (job.CheckResult, error) {
	output := text.NewTail(MaxCheckOutput)
	spec.Stderr = output
	limited, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	err := w.run(limited, spec, broker, output)

	result := job.CheckResult{ID: check.ID, Output: output.String()}
	_, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
	case w.inUse:
		return result, &job.Fault{Class: job.Final, Reason: job.SandboxLimit, Unverified: true, Err: err}
	case ctx.Err() != nil:
		return result, context.Cause(ctx)
	case limited.Err() != nil:
		result.Failure = fmt.Sprintf("it did not finish within %s", check.Timeout)
	case exited || Limit(err) != nil:
		result.Failure = err.Error()
	default:
		return result, err
	}
	return result, nil
}

// Limit returns the limit for which a sandbox was ended, or nil. Its text holds no internals.
func Limit(err error) error {
	for _, limit := range []error{sandbox.ErrMemory, sandbox.ErrProcesses, sandbox.ErrDisk, ErrOutput} {
		if errors.Is(err, limit) {
			return limit
		}
	}
	return nil
}

// findProgram is stricter than `command -v`, which takes a shell's own commands too.
const findProgram = `case $0 in /*) exec test -x "$0" ;; esac; IFS=:; for dir in $PATH; do test -x "$dir/$0" && exit; done; exit 1`

// HasProgram fails unless a sandbox can run a check's program. One that is
// named by a relative path is the repository's, and is not looked for;
// nor is one that setup is to fetch.
func (l *Local) HasProgram(ctx context.Context, program string) error {
	if (strings.Contains(program, "/") && !path.IsAbs(program)) || strings.HasPrefix(program, cachePath+"/") {
		return nil
	}
	err := l.run(ctx, l.jail([]string{"sh", "-c", findProgram, program}), http.NotFoundHandler(), io.Discard)
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		return fmt.Errorf("a sandbox has no %q; install it, or add its folder to sandbox.read_only_paths and sandbox.path", program)
	}
	return err
}

func (w *workspace) HasProgram(ctx context.Context, program string) error {
	return w.local.HasProgram(ctx, program)
}
