package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/minion-appliance/minion/internal/sandbox"
	"github.com/minion-appliance/minion/internal/termfilter"
)

// interruptedStatus is the exit status of a sandbox whose program was ended by Ctrl-C.
const interruptedStatus = 130

// A Terminal is a person's. A sandbox never gets it, but one of its own that is joined to it.
type Terminal struct {
	In, Out *os.File
	// Resized is told when its size has changed.
	Resized <-chan os.Signal
}

// show passes what a CLI draws on its terminal to a person's, until the CLI's end of it is closed.
func show(person io.Writer, cli *os.File) {
	filter := termfilter.NewWriter(person, cli)
	_, _ = io.Copy(filter, cli) // even the ordinary end is an error
	_ = filter.Close()          // there is nowhere left to report to
}

// interact runs a CLI's own interface until it ends.
func (w *workspace) interact(ctx context.Context, spec sandbox.Spec, call Call) error {
	t := call.Terminal
	ours, theirs, err := pty.Open()
	if err != nil {
		return fmt.Errorf("open a terminal for the CLI: %w", err)
	}
	defer ours.Close()
	defer theirs.Close()
	before, err := term.MakeRaw(int(t.In.Fd())) // every key is the CLI's, Ctrl-C too
	if err != nil {
		return err
	}
	defer func() { _ = term.Restore(int(t.In.Fd()), before) }() // there is nothing else to try
	_ = pty.InheritSize(t.In, ours)                             // the CLI has a default
	shown, resizing := make(chan struct{}), make(chan struct{})
	go func() {
		show(t.Out, ours)
		close(shown)
	}()
	go func() { _, _ = io.Copy(ours, t.In) }()
	go func() {
		defer close(resizing)
		for {
			select {
			case <-t.Resized:
				_ = pty.InheritSize(t.In, ours)
			case <-shown:
				return
			}
		}
	}()
	spec.Stdin, spec.Terminal = theirs, true
	spec.Env = lastOfEach(append(spec.Env, "TERM="+cmp.Or(os.Getenv("TERM"), "xterm")))
	err = w.run(ctx, spec, call.Broker, theirs)
	if theirs.Close(); !w.inUse {
		<-resizing
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == interruptedStatus {
		err = nil // the person pressed Ctrl-C once more while the CLI was leaving
	}
	return cmp.Or(context.Cause(ctx), err)
}
