package executor

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/minion-appliance/minion/internal/sandbox"
)

// A Terminal is a person's. A sandbox never gets it, but one of its own that is joined to it.
type Terminal struct {
	In, Out *os.File
	// Resized is told when its size has changed.
	Resized <-chan os.Signal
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
		_, _ = io.Copy(t.Out, ours) // it ends with an error, once the other end is closed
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
	return cmp.Or(context.Cause(ctx), err)
}
