package sandbox

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/minion-appliance/minion/internal/expect"
)

// Each call has arguments that the kernel would reject with another error, so none has any effect.
func TestFilterRefusesSystemCalls(t *testing.T) {
	calls := []struct {
		name   string
		number int
		args   string
		want   unix.Errno
	}{
		{"keyctl", unix.SYS_KEYCTL, "-1", unix.EPERM},
		{"add_key", unix.SYS_ADD_KEY, "0, 0, 0, 0, 0", unix.EPERM},
		{"bpf", unix.SYS_BPF, "-1, 0, 0", unix.EPERM},
		{"perf_event_open", unix.SYS_PERF_EVENT_OPEN, "0, 0, 0, 0, -1", unix.EPERM},
		{"userfaultfd", unix.SYS_USERFAULTFD, "-1", unix.EPERM},
		{"io_uring_setup", unix.SYS_IO_URING_SETUP, "0, 0", unix.EPERM},
		{"TIOCSTI", unix.SYS_IOCTL, fmt.Sprintf("-1, %d, 0", unix.TIOCSTI), unix.EPERM},
		{"TIOCSTI with high bits", unix.SYS_IOCTL, fmt.Sprintf("-1, (1 << 32) + %d, 0", unix.TIOCSTI), unix.EPERM},
		{"TIOCLINUX", unix.SYS_IOCTL, fmt.Sprintf("-1, %d, 0", unix.TIOCLINUX), unix.EPERM},
		{"another ioctl", unix.SYS_IOCTL, fmt.Sprintf("-1, %d, 0", unix.TIOCGWINSZ), unix.EBADF},
		{"a socket to the hypervisor", unix.SYS_SOCKET, fmt.Sprintf("%d, -1, 0", unix.AF_VSOCK), unix.EAFNOSUPPORT},
		{"an ordinary socket", unix.SYS_SOCKET, fmt.Sprintf("%d, -1, 0", unix.AF_INET), unix.EINVAL},
		{"fsopen", unix.SYS_FSOPEN, "0, -1", unix.ENOSYS},
		{"memfd_create", unix.SYS_MEMFD_CREATE, "0, -1", unix.ENOSYS},
	}
	var script strings.Builder
	for _, c := range calls {
		fmt.Fprintf(&script, `perl -e 'syscall %d, %s; print "%s: ", $!+0, "\n"'`+"\n", c.number, c.args, c.name)
	}
	var out bytes.Buffer
	expect.NoError(t, shell(t, script.String(), &out).Wait())
	for _, c := range calls {
		if want := fmt.Sprintf("%s: %d\n", c.name, c.want); !strings.Contains(out.String(), want) {
			t.Errorf("want %q in:\n%s", want, &out)
		}
	}
}

// A process without the filter could be made to call on another's behalf.
func TestFilterHoldsForTheJailsInit(t *testing.T) {
	var out bytes.Buffer
	expect.NoError(t, shell(t, "grep Seccomp: /proc/1/status", &out).Wait())
	expect.Equal(t, "the mode", out.String(), "Seccomp:\t2\n")
}
