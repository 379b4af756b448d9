package sandbox

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// A Host starts jails on this machine.
type Host struct {
	bubblewrap string
	system     System
	self       string
	filter     []byte              // of system calls
	user       *syscall.Credential // whom root becomes; nil for anyone else
	cgroups    *cgroups            // nil where none is delegated
}

// NewHost prepares to start jails with the given bubblewrap program. If this
// process is root, they run as the named user, or if the name is empty as an ID
// that nothing else has: the kernel exempts root from process limits, and a
// jailed root could read whatever is mounted for it.
func NewHost(bubblewrap, unprivileged string, system System) (*Host, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("find this program: %w", err)
	}
	if err := withholdInheritedFiles(); err != nil {
		return nil, fmt.Errorf("list the open files: %w", err)
	}
	h := &Host{bubblewrap: bubblewrap, system: system, self: self, cgroups: delegatedCgroups()}
	if h.filter, err = systemCallFilter(h.cgroups != nil); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 {
		if h.user, err = jailUser(unprivileged); err != nil {
			return nil, err
		}
	}
	return h, nil
}

// withholdInheritedFiles keeps from jails whatever our own parent left open,
// such as the file behind `3<token`. Go marks the files that it opens itself.
func withholdInheritedFiles() error {
	open, err := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}

// ShareFiles makes files that root creates from now on readable to the user
// that jails run as, whatever umask was inherited. Private files must ask for
// a private mode. For any other user it does nothing.
func ShareFiles() {
	if os.Geteuid() == 0 {
		syscall.Umask(0o022)
	}
}

// Describe says how jails are confined.
func (h *Host) Describe() string {
	text := h.bubblewrap
	if h.user != nil {
		text += fmt.Sprintf(" as user %d", h.user.Uid)
	}
	if !h.system.isHost() {
		text += fmt.Sprintf(", seeing only a closure of %d paths", len(h.system.Paths))
	}
	if h.cgroups != nil {
		return text + ", bounded by cgroup v2"
	}
	return text + ", bounded by resource limits and a watchdog (no cgroup v2 is delegated)"
}

// remedy says what to do about bubblewrap's complaint. sysctl reads a setting
// below /proc/sys.
func remedy(complaint, bubblewrap string, sysctl func(name string) string) string {
	refused := strings.Contains(complaint, "Permission denied") || strings.Contains(complaint, "Operation not permitted") ||
		strings.Contains(complaint, "namespace")
	switch {
	case !refused:
		return "run `minion check`"
	case sysctl("kernel/apparmor_restrict_unprivileged_userns") == "1":
		return fmt.Sprintf("AppArmor restricts user namespaces here; allow them for bubblewrap with: "+
			"echo 'abi <abi/4.0>, profile minion-bwrap %q flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/minion-bwrap"+
			" && sudo apparmor_parser -r /etc/apparmor.d/minion-bwrap", bubblewrap)
	case sysctl("kernel/unprivileged_userns_clone") == "0":
		return "allow user namespaces with: sudo sysctl kernel.unprivileged_userns_clone=1"
	case sysctl("user/max_user_namespaces") == "0":
		return "allow user namespaces with: sudo sysctl user.max_user_namespaces=15000"
	default:
		return "the sandbox needs unprivileged user namespaces and a /proc that is not masked; a container or a service unit may be withholding them"
	}
}

func readSysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + name) // a setting that does not exist restricts nothing
	return strings.TrimSpace(string(value))
}
