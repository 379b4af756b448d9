package wire

import (
	"errors"

	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/internal/sandbox"
	"github.com/minion-appliance/minion/internal/text"
)

// An Error is a step's own failure. A worker picks its kind from a list, and so
// can fail its job in one of those ways, but choose no word that is posted, and have no paid work repeated.
type Error struct {
	Kind    string `json:"kind"` // empty for any other
	Message string `json:"message"`
}

const maxMessageBytes = 2000

// plainKinds are the errors that callers look for with errors.Is.
var plainKinds = map[string]error{
	"memory": sandbox.ErrMemory, "processes": sandbox.ErrProcesses, "disk": sandbox.ErrDisk, "output": executor.ErrOutput,
}

// The other kinds.
const (
	unverified   = "unverified"
	tooLarge     = "too_large"
	unrecordable = "unrecordable"
	unwritable   = "unwritable"
)

// Describe gives the error of a step, or nil.
func Describe(s Step, err error) *Error {
	if err == nil {
		return nil
	}
	e := &Error{Message: text.Line(err.Error(), maxMessageBytes)}
	for kind, plain := range plainKinds {
		if errors.Is(err, plain) {
			e.Kind = kind
		}
	}
	switch fault, classed := errors.AsType[*job.Fault](err); {
	case errors.Is(err, sandbox.ErrUnverified):
		e.Kind = unverified
	case !classed:
	case fault.Reason == job.SourceUnusable:
		e.Kind = unwritable
	case fault.Reason == job.BadChange && err.Error() == source.TooLarge(s.Terms).Error():
		e.Kind = tooLarge
	case fault.Reason == job.BadChange:
		e.Kind = unrecordable
	}
	return e
}

// Err is the inverse of Describe, for the orchestrator.
func (e *Error) Err(s Step) error {
	if e == nil {
		return nil
	}
	said := claim{"the worker says: " + text.Line(e.Message, maxMessageBytes), plainKinds[e.Kind]}
	switch {
	case e.Kind == unverified:
		said.kind = sandbox.ErrUnverified
		return &job.Fault{Class: job.Final, Reason: job.SandboxLimit, Unverified: true, Err: said}
	case e.Kind == unwritable:
		return source.Unwritable()
	case e.Kind == tooLarge && s.Kind == Collect:
		return source.TooLarge(s.Terms)
	case e.Kind == unrecordable && s.Kind == Collect:
		return executor.Unrecordable(said)
	}
	return said
}

type claim struct {
	message string
	kind    error
}

func (c claim) Error() string { return c.message }
func (c claim) Unwrap() error { return c.kind }
