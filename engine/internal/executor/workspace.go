package executor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/internal/sandbox"
)

const (
	maxLineBytes   = 4 << 20
	maxOutputBytes = 64 << 20
	// exitGrace is how long a CLI may linger after it has given its outcome.
	exitGrace = 2 * time.Second
)

// ErrOutput means that a CLI printed more than is read of it.
var ErrOutput = fmt.Errorf("the CLI printed more than %d MiB in a line or %d MiB in all", maxLineBytes>>20, maxOutputBytes>>20)

type workspace struct {
	local    *Local
	dir      string
	change   *source.Change
	mounts   []sandbox.Mount
	setup    *setup // nil if the job has none
	sessions map[string]session
	inUse    bool // a sandbox was not seen to end
}

func (w *workspace) Close() error {
	if w.inUse {
		return fmt.Errorf("%s is kept: %w", w.dir, sandbox.ErrUnverified)
	}
	return sandbox.Remove(w.dir)
}

// checkout makes a folder of the workspace anew.
func (w *workspace) checkout(ctx context.Context, name string, patch *job.Patch, writable bool) ([]sandbox.Mount, error) {
	dir := filepath.Join(w.dir, name)
	if err := sandbox.Remove(dir); err != nil {
		return nil, err
	}
	mounts, err := w.change.Checkout(ctx, dir, patch)
	if err == nil && writable {
		mounts[0].Writable, err = true, w.local.host.Lend(dir)
	}
	return mounts, err
}

// scratch makes a writable checkout for a model, with what Setup left of the pinned commit.
func (w *workspace) scratch(ctx context.Context, name string, patch *job.Patch) ([]sandbox.Mount, error) {
	mounts, err := w.checkout(ctx, name, patch, true)
	if err != nil {
		return nil, err
	}
	return w.furnish(ctx, name, mounts, w.fetched(), copyAll)
}

func (w *workspace) run(ctx context.Context, spec sandbox.Spec, broker http.Handler, stdout io.Writer) error {
	err := w.local.run(ctx, spec, broker, stdout)
	w.inUse = w.inUse || errors.Is(err, sandbox.ErrUnverified)
	return err
}

// prepare builds a call's sandbox.
func (w *workspace) prepare(ctx context.Context, cli agent.CLI, call Call) (_ sandbox.Spec, err error) {
	run, mounts := agent.Run{Model: call.Model.Name, Effort: call.Model.Effort, Schema: call.Schema, Lookups: call.Lookups, Servers: call.Servers}, w.mounts
	if installed, ok := w.local.clis[call.Model.Provider]; ok {
		run.InnerSandbox = installed.innerSandbox
	}
	if call.Frozen && mounts[0].Writable {
		if mounts, err = w.scratch(ctx, "candidate", call.Candidate); err != nil {
			return sandbox.Spec{}, err
		}
	}
	if mounts[0].Writable {
		run.Writable = source.CheckoutPath
	}
	skills, err := w.laySkills(call.Skills...)
	if err != nil {
		return sandbox.Spec{}, err
	}
	if mounts = append(slices.Clip(mounts), skills); call.Report != Hidden {
		report, err := w.reportFolder(call.Report == Writes)
		if err != nil {
			return sandbox.Spec{}, err
		}
		if mounts = append(mounts, report); report.Writable {
			run.Writable, run.SubAgents = report.Path, true
		}
	}
	if call.Conversation != "" {
		mounts = append(mounts, sandbox.Mount{Host: w.conversationDir(call.Conversation), Path: cli.Sessions(), Writable: true})
		if run.Resume, err = w.converse(call); err != nil {
			return sandbox.Spec{}, err
		}
	}
	if call.Login != "" {
		run.Access = agent.ByLogin
	} else if call.decoy {
		run.Access = agent.AsIfByLogin
	}
	command := cli.Call(run, call.Prompt)
	if call.Terminal != nil {
		command = cli.Interact(run)
	}
	spec, err := w.local.spec(call.Model.Provider, command)
	if err == nil && call.Login != "" {
		spec, err = w.local.withLogin(spec, call.Model.Provider, call.Login)
	} else if call.decoy {
		spec.Files = append(spec.Files, sandbox.File{Path: decoyPath(cli), Data: []byte("the login can be read\n")})
	}
	spec.Env = append(spec.Env, call.Environment.Variables...)
	for path, content := range call.Environment.Files {
		spec.Files = append(spec.Files, sandbox.File{Path: path, Data: []byte(content)})
	}
	spec.Mounts = append(spec.Mounts, mounts...)
	return spec, err
}

func (w *workspace) Advance(ctx context.Context, patch *job.Patch) error {
	mounts, err := w.scratch(ctx, "checkout", patch)
	if err == nil {
		w.mounts = mounts
	}
	return err
}

func (w *workspace) Call(ctx context.Context, call Call) (agent.Outcome, error) {
	cli := agent.For(call.Model.Provider)
	spec, err := w.prepare(ctx, cli, call)
	if err != nil {
		return agent.Outcome{}, err
	} else if call.Terminal != nil {
		return agent.Outcome{}, w.interact(ctx, spec, call)
	}

	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	stream := cli.NewStream()
	output := &lineWriter{overflow: func() { end(ErrOutput) }, line: func(line []byte) {
		ended := stream.Outcome() != nil
		for _, event := range stream.Read(line) {
			call.Event(event)
		}
		if !ended && stream.Outcome() != nil {
			time.AfterFunc(exitGrace, func() { end(nil) })
		}
	}}
	if err = w.run(ctx, spec, call.Broker, output); w.inUse {
		return agent.Outcome{}, err
	}
	output.flush()
	if outcome := stream.Outcome(); outcome != nil {
		return w.remember(call, *outcome)
	}
	return agent.Outcome{}, cmp.Or(context.Cause(ctx), err, errors.New("the CLI ended without saying how"))
}

// A lineWriter splits a CLI's output into lines, within the limits.
type lineWriter struct {
	line     func([]byte)
	overflow func()

	pending []byte
	total   int
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		if w.total += len(part); w.total > maxOutputBytes || len(w.pending)+len(part) > maxLineBytes {
			w.pending = nil
			w.overflow()
			return 0, ErrOutput
		}
		if w.pending = append(w.pending, part...); bytes.HasSuffix(part, []byte("\n")) {
			w.flush()
		}
	}
	return len(p), nil
}

func (w *lineWriter) flush() {
	if len(w.pending) > 0 {
		w.line(w.pending)
		w.pending = w.pending[:0]
	}
}
