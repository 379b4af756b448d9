//go:build unix

package pool

import (
	"os/exec"
	"sync/atomic"
	"syscall"
)

// runAsGroup runs a command whose cancellation also ends what it has started.
func runAsGroup(cmd *exec.Cmd) error {
	var cancelled atomic.Bool
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error {
		cancelled.Store(true)
		return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
	}
	err := cmd.Run()
	if cancelled.Load() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // none may be left
	}
	return err
}
