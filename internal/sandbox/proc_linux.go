package sandbox

import (
	"os"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// The functions here read /proc. What cannot be read there has just ended, and counts as nothing.

// jailRoot is the jail's root folder, as the host reaches it.
func jailRoot(initPID int) string { return "/proc/" + strconv.Itoa(initPID) + "/root" }

// numberedEntries returns the paths of the processes, threads or descriptors in a folder.
func numberedEntries(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err == nil {
			paths = append(paths, dir+"/"+entry.Name())
		}
	}
	return paths
}

// jailThreads returns the folder of each thread in a jail. Any thread can have files and mounts of its own.
func jailThreads(initPID int) (threads []string) {
	for _, process := range numberedEntries(jailRoot(initPID) + "/proc") {
		threads = append(threads, numberedEntries(process+"/task")...)
	}
	return threads
}

// heldFiles returns links to the files and folders that a thread keeps in existence.
func heldFiles(thread string) []string {
	return append(numberedEntries(thread+"/fd"), thread+"/exe", thread+"/cwd", thread+"/root")
}

// mountTable returns the mounts that a process or thread sees.
func mountTable(thread string) []*mountinfo.Info {
	table, err := os.Open(thread + "/mountinfo")
	if err != nil {
		return nil
	}
	defer table.Close()
	mounts, _ := mountinfo.GetMountsFromReader(table, nil)
	return mounts
}

func deviceOf(mount *mountinfo.Info) uint64 {
	return unix.Mkdev(uint32(mount.Major), uint32(mount.Minor))
}

// inspect describes a file and its file system. It does not open the file, which could block.
func inspect(path string) (file unix.Stat_t, system unix.Statfs_t, ok bool) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return file, system, false
	}
	defer unix.Close(fd)
	ok = unix.Fstat(fd, &file) == nil && unix.Fstatfs(fd, &system) == nil
	return file, system, ok
}

// usedBytes is how much a file system holds.
func usedBytes(system unix.Statfs_t) int64 {
	return int64(system.Blocks-system.Bfree) * int64(system.Bsize) //nolint:unconvert // Bsize varies by architecture
}

// statusLine returns a field, other than the first, of a status or fdinfo file. The kernel escapes
// line breaks in the one field that a process can choose, its name.
func statusLine(status []byte, name string) string {
	_, rest, _ := strings.Cut(string(status), "\n"+name+":")
	line, _, _ := strings.Cut(rest, "\n")
	return line
}

// statusField returns the number in such a field, or 0.
func statusField(status []byte, name string) int64 {
	n, _ := strconv.ParseInt(strings.TrimSpace(strings.TrimSuffix(statusLine(status, name), "kB")), 10, 64)
	return n
}
