package git

import (
	"os/exec"
	"syscall"
)

// tieToParent ends cmd with this process, and by a signal that lets Git remove
// its lock files. A group of its own keeps the terminal's Ctrl-C from it.
func tieToParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM, Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
}
