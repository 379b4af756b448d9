package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// cgroups is a cgroup v2 folder in which this process may make groups.
type cgroups struct{ dir string }

// delegatedCgroups takes over this process's own cgroup if systemd has
// delegated it (Delegate=yes), and returns nil otherwise.
var delegatedCgroups = sync.OnceValue(func() *cgroups {
	membership, _ := os.ReadFile("/proc/self/cgroup")
	own, unified := strings.CutPrefix(strings.TrimSpace(string(membership)), "0::")
	if !unified {
		return nil
	}
	dir := filepath.Join("/sys/fs/cgroup", own)
	mark := make([]byte, 1)
	if n, err := unix.Getxattr(dir, "user.delegate", mark); err != nil || n != 1 || mark[0] != '1' {
		return nil
	}
	return adoptCgroup(dir, os.Getpid())
})

// adoptCgroup moves pid into a leaf, because a group that has processes cannot
// give controllers to its children. It leaves alone a group that it shares.
func adoptCgroup(dir string, pid int) *cgroups {
	self := strconv.Itoa(pid)
	controllers := readFields(dir, "cgroup.controllers")
	if !slices.Contains(controllers, "memory") || !slices.Contains(controllers, "pids") ||
		!slices.Equal(readFields(dir, "cgroup.procs"), []string{self}) {
		return nil
	}
	leaf := filepath.Join(dir, "engine")
	if os.MkdirAll(leaf, 0o755) != nil || writeSetting(leaf, "cgroup.procs", self) != nil ||
		writeSetting(dir, "cgroup.subtree_control", "+memory +pids") != nil {
		return nil
	}
	return &cgroups{dir}
}

// A cgroup bounds one jail.
type cgroup struct{ dir *os.File }

func (c *cgroups) create(limits Limits) (*cgroup, error) {
	path, err := os.MkdirTemp(c.dir, "sandbox-")
	if err != nil {
		return nil, err
	}
	_ = writeSetting(path, "memory.swap.max", "0") // absent where the kernel has no swap
	if err := errors.Join(
		writeSetting(path, "memory.max", strconv.FormatInt(limits.Memory, 10)),
		writeSetting(path, "memory.oom.group", "1"),
		writeSetting(path, "pids.max", strconv.Itoa(limits.Processes)),
	); err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	return &cgroup{dir}, nil
}

// broken says which limit the kernel has had to enforce, if any.
func (c *cgroup) broken() error {
	switch {
	case c.counted("memory.events", "oom_kill"):
		return ErrMemory
	case c.counted("pids.events", "max"):
		return ErrProcesses
	}
	return nil
}

func (c *cgroup) counted(file, event string) bool {
	events := readFields(c.dir.Name(), file)
	i := slices.Index(events, event)
	return i >= 0 && i+1 < len(events) && events[i+1] != "0"
}

func (c *cgroup) remove() {
	c.dir.Close()
	_ = os.Remove(c.dir.Name()) // systemd removes what is left when the service stops
}

func readFields(dir, name string) []string {
	content, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.Fields(string(content))
}

func writeSetting(dir, name, value string) error {
	return os.WriteFile(filepath.Join(dir, name), []byte(value), 0o644)
}
