package sandbox

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// stopTimeout bounds the wait for the kernel to end a killed jail.
	stopTimeout = 10 * time.Second
	// watchInterval is how long a jail lives on after it has broken a limit.
	watchInterval = 200 * time.Millisecond
	// diskInterval is the least time between two counts of a jail's files.
	diskInterval = time.Second
)

// A Process is a running jail.
type Process struct {
	// Listener accepts the connections that the jail makes to Address.
	// Wait closes it.
	Listener net.Listener

	cmd     *exec.Cmd
	limits  Limits
	disk    *diskWatchdog
	cgroup  *cgroup
	initPID int // PID 1 of the jail, as the host numbers it
	initFD  int // a pidfd for it

	// stored is the latest count of its files in memory, which is slower than that of its processes.
	stored atomic.Int64

	exited  chan struct{} // closed when bubblewrap has ended and exitErr is set
	exitErr error
	killed  chan struct{}
	kill    sync.Once
}

// Kill has Wait end every process in the jail. It may be called at any time.
func (p *Process) Kill() { p.kill.Do(func() { close(p.killed) }) }

// Wait watches the jail until its program exits, it is killed or it breaks a
// limit. It then ends whatever is left in it. Unless the error is
// [ErrUnverified], no process of the jail exists when Wait returns.
func (p *Process) Wait() error {
	broken := p.watch()
	if !p.stop() {
		return ErrUnverified
	}
	if broken == nil && p.cgroup != nil {
		broken = p.cgroup.broken()
	}
	p.release()
	return cmp.Or(broken, p.exitErr)
}

func (p *Process) watch() error {
	if p.initPID == 0 {
		return nil // no program was let run
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	broken := make(chan error, 2) // one for each poll
	go poll(ctx, diskInterval, broken, func() error { return p.disk.check(ctx, p.initPID) })
	if p.cgroup == nil {
		go poll(ctx, watchInterval, broken, func() error {
			stored, err := storedInMemory(p.initPID)
			p.stored.Store(stored)
			return err
		})
	}
	tick := time.Tick(watchInterval)
	for {
		select {
		case err := <-broken:
			return err
		case <-p.exited:
			return nil
		case <-p.killed:
			return nil
		case <-tick:
			if err := p.overLimit(); err != nil {
				return err
			}
		}
	}
}

func (p *Process) overLimit() error {
	if p.cgroup != nil {
		return p.cgroup.broken()
	}
	now := measure(p.initPID)
	now.memory += p.stored.Load()
	return now.exceeds(p.limits)
}

// stop kills the jail's init and reports whether the jail is proven gone. The
// kernel lets the init of a PID namespace finish only after every other
// process in it, nested namespaces included, so one pidfd speaks for all.
func (p *Process) stop() bool {
	if p.initFD < 0 {
		_ = p.cmd.Process.Kill() // no program was let run; it may have exited
	} else {
		_ = unix.PidfdSendSignal(p.initFD, unix.SIGKILL, nil, 0) // it may have exited
		if !awaitExit(p.initFD) {
			return false
		}
	}
	select {
	case <-p.exited:
		return true
	case <-time.After(stopTimeout):
		return false
	}
}

func awaitExit(pidfd int) bool {
	deadline := time.Now().Add(stopTimeout)
	for {
		wait := max(0, time.Until(deadline).Milliseconds())
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(wait))
		if !errors.Is(err, unix.EINTR) {
			return err == nil && n > 0
		}
	}
}

func (p *Process) release() {
	if p.Listener != nil {
		p.Listener.Close()
	}
	if p.initFD >= 0 {
		_ = unix.Close(p.initFD)
	}
	if p.cgroup != nil {
		p.cgroup.remove()
	}
}
