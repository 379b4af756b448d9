package executor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/minion-appliance/minion/engine/internal/agent"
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
	local  *Local
	dir    string
	mounts []sandbox.Mount
	inUse  bool // a sandbox was not seen to end
}

func (w *workspace) Close() error {
	if w.inUse {
		return fmt.Errorf("%s is kept: %w", w.dir, sandbox.ErrUnverified)
	}
	return os.RemoveAll(w.dir)
}

func (w *workspace) Call(ctx context.Context, call Call) (agent.Outcome, error) {
	cli, run := agent.For(call.Model.Provider), agent.Run{Model: call.Model.Name, Effort: call.Model.Effort, Schema: call.Schema}
	if installed, ok := w.local.clis[call.Model.Provider]; ok {
		run.InnerSandbox = installed.innerSandbox
	}
	spec, err := w.local.spec(call.Model.Provider, cli.Call(run, call.Prompt))
	if err != nil {
		return agent.Outcome{}, err
	}
	spec.Mounts = append(spec.Mounts, w.mounts...)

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
	err = w.local.run(ctx, spec, call.Broker, output)
	if errors.Is(err, sandbox.ErrUnverified) {
		w.inUse = true
		return agent.Outcome{}, err
	}
	output.flush()
	if outcome := stream.Outcome(); outcome != nil {
		return *outcome, nil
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
