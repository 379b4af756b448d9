//go:build !linux

package sandbox

import (
	"errors"
	"net"
)

var errUnsupported = errors.New("jobs run in a Linux sandbox, which this system cannot provide; run minion on Linux, in a virtual machine if need be")

// A Host starts jails. There is none on this system.
type Host struct{}

// NewHost always fails on this system.
func NewHost(_, _ string, _ System) (*Host, error) { return nil, errUnsupported }

// Describe says how jails are confined.
func (*Host) Describe() string { return "" }

// Lend always fails on this system.
func (*Host) Lend(string) error { return errUnsupported }

// Start always fails on this system.
func (*Host) Start(Spec) (*Process, error) { return nil, errUnsupported }

// A Process is a running jail.
type Process struct{ Listener net.Listener }

// Kill does nothing on this system.
func (*Process) Kill() {}

// Wait always fails on this system.
func (*Process) Wait() error { return errUnsupported }

// ShareFiles does nothing on this system.
func ShareFiles() {}
