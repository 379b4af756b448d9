package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// File descriptors that bubblewrap inherits. One for each File follows.
const (
	controlFD = 3 + iota
	infoFD
	filterFD
	firstFileFD
)

// etc stands in for the host's /etc.
func (s System) etc() []File {
	shell := "/bin/bash" // models write for it
	if _, err := os.Stat(filepath.Join(cmp.Or(s.Bin, "/bin"), "bash")); err != nil {
		shell = "/bin/sh"
	}
	return []File{
		{"/etc/passwd", []byte("minion:x:1000:1000::" + Home + ":" + shell + "\nnobody:x:65534:65534::/:/bin/false\n")},
		{"/etc/group", []byte("minion:x:1000:\nnogroup:x:65534:\n")},
		{"/etc/hosts", []byte("127.0.0.1 localhost sandbox\n::1 localhost\n")},
		{"/etc/nsswitch.conf", []byte("passwd: files\ngroup: files\nhosts: files\n")},
		// Mounted repositories can belong to a user that the jail does not map.
		{"/etc/gitconfig", []byte("[safe]\n\tdirectory = *\n")},
	}
}

// arguments is bubblewrap's command line. The environment is not on it, where
// other users could read it, and where bubblewrap itself would obey it.
func arguments(system System, spec Spec, mounts []Mount, files []File) []string {
	scratch := strconv.FormatInt(spec.Limits.scratch(), 10)
	args := []string{
		"--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try",
		"--uid", "1000", "--gid", "1000", "--hostname", "sandbox",
		"--cap-drop", "ALL", "--new-session", "--die-with-parent",
		"--info-fd", strconv.Itoa(infoFD), "--seccomp", strconv.Itoa(filterFD),
		"--proc", "/proc", "--dev", "/dev",
		"--size", strconv.Itoa(64 << 20), "--tmpfs", "/dev/shm",
		"--size", scratch, "--tmpfs", Temp,
		"--size", scratch, "--tmpfs", Home,
	}
	args = append(args, system.arguments()...)
	if within(spec.Dir, Home) || within(spec.Dir, Temp) {
		args = append(args, "--dir", spec.Dir)
	}
	for _, m := range mounts {
		args = append(args, map[bool]string{false: "--ro-bind", true: "--bind"}[m.Writable], m.Host, m.Path)
	}
	for i, f := range files {
		args = append(args, "--perms", "0644", "--file", strconv.Itoa(firstFileFD+i), f.Path)
	}
	// Left writable, these two would be unsized stores in memory.
	args = append(args, "--remount-ro", "/dev", "--remount-ro", "/")
	return slices.Concat(args, []string{"--chdir", spec.Dir, "--", enterPath})
}

func (s System) arguments() []string {
	var args []string
	if !s.isHost() {
		for _, path := range s.Paths {
			args = append(args, "--ro-bind", path, path)
		}
		return append(args, "--symlink", s.Bin, "/bin", "--symlink", s.Bin, "/usr/bin")
	}
	for _, path := range hostPaths {
		if target, err := os.Readlink(path); err == nil && !strings.HasPrefix(path, "/etc/") {
			args = append(args, "--symlink", target, path)
		} else {
			args = append(args, "--ro-bind-try", path, path)
		}
	}
	return args
}
