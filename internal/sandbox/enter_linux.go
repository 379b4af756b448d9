package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"
)

// enterPath is where a jail sees this executable.
const enterPath = "/run/minion/enter"

// An entry is what the host tells the jail's first program to become.
type entry struct {
	Args, Env []string
	Limits    Limits
	Terminal  bool
}

func init() {
	if len(os.Args) > 0 && os.Args[0] == enterPath {
		fmt.Fprintln(os.Stderr, "sandbox:", enter())
		os.Exit(127)
	}
	if len(os.Args) == 3 && os.Args[0] == counterPath {
		os.Exit(printCount(os.Args[1], os.Args[2]))
	}
}

// enter runs inside the jail. It hands the host a listening socket, waits to
// be told what to run, and replaces itself with that. It returns only on failure.
func enter() error {
	if err := sendListener(); err != nil {
		return fmt.Errorf("open the bridge: %w", err)
	}
	control := os.NewFile(controlFD, "control")
	var e entry
	if err := json.NewDecoder(control).Decode(&e); err != nil {
		return fmt.Errorf("read the command: %w", err)
	}
	if err := control.Close(); err != nil {
		return err
	}
	for _, variable := range e.Env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			if err := os.Setenv("PATH", path); err != nil {
				return err
			}
		}
	}
	program, err := exec.LookPath(e.Args[0])
	if err != nil {
		return err
	}
	if e.Terminal {
		_, _ = unix.Setsid() // it may lead a session already
		if err := errors.Join(unix.IoctlSetInt(0, unix.TIOCSCTTY, 0), unix.Dup2(0, 2)); err != nil {
			return fmt.Errorf("take the terminal: %w", err)
		}
	}
	// Set here, the process limit counts this jail alone; set outside, it
	// would count everything that the user runs. The address space is left
	// unlimited, because JavaScript engines reserve far more than they use.
	for resource, value := range map[int]int64{
		unix.RLIMIT_NPROC: int64(e.Limits.Processes),
		unix.RLIMIT_DATA:  e.Limits.Memory,
		unix.RLIMIT_FSIZE: e.Limits.Disk,
		unix.RLIMIT_CORE:  0,
	} {
		if err := lowerLimit(resource, uint64(value)); err != nil {
			return fmt.Errorf("set resource limit %d: %w", resource, err)
		}
	}
	// Under memory pressure the kernel should end a jail, not the service.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	return fmt.Errorf("run %s: %w", program, unix.Exec(program, e.Args, e.Env))
}

func lowerLimit(resource int, value uint64) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(resource, &limit); err != nil {
		return err
	}
	value = min(value, limit.Max)
	return unix.Setrlimit(resource, &unix.Rlimit{Cur: value, Max: value})
}

func sendListener() error {
	address, err := net.ResolveTCPAddr("tcp4", Address)
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp4", address)
	if err != nil {
		return err
	}
	defer listener.Close()
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	if err := raw.Control(func(fd uintptr) {
		sendErr = unix.Sendmsg(controlFD, []byte{0}, unix.UnixRights(int(fd)), nil, 0)
	}); err != nil {
		return err
	}
	return sendErr
}
