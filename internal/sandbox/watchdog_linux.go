package sandbox

import (
	"bytes"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A load is what a jail uses at one moment.
type load struct {
	memory    int64
	processes int
}

func (l load) exceeds(limits Limits) error {
	switch {
	case l.memory > limits.Memory:
		return ErrMemory
	case l.processes >= limits.Processes:
		// The kernel holds a jail at this number, and one that stands there
		// can start nothing more.
		return ErrProcesses
	}
	return nil
}

// measure adds up a jail's processes and scratch files through its own /proc.
// What cannot be read has just ended, and counts as nothing.
func measure(initPID int) load {
	root := "/proc/" + strconv.Itoa(initPID) + "/root"
	var total load
	entries, _ := os.ReadDir(root + "/proc")
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err != nil {
			continue
		}
		status := liveStatus(root + "/proc/" + entry.Name())
		total.memory += (statusField(status, "RssAnon") + statusField(status, "RssShmem") + statusField(status, "VmSwap")) << 10
		total.processes += int(statusField(status, "Threads"))
	}
	for _, dir := range []string{Home, Temp, "/dev/shm"} {
		var fs unix.Statfs_t
		if unix.Statfs(root+dir, &fs) == nil {
			const inodeSize = 1 << 10                                                                      // empty files take memory too
			total.memory += int64(fs.Blocks-fs.Bfree)*int64(fs.Bsize) + int64(fs.Files-fs.Ffree)*inodeSize //nolint:unconvert // Bsize varies by architecture
		}
	}
	return total
}

// liveStatus reads the status of a process from a thread that still has its
// memory. The first thread can exit alone, and its status then shows none.
func liveStatus(process string) []byte {
	hasMemory := func(status []byte) bool { return bytes.Contains(status, []byte("\nRssAnon:")) }
	first, _ := os.ReadFile(process + "/status")
	if hasMemory(first) {
		return first
	}
	threads, _ := os.ReadDir(process + "/task")
	for _, thread := range threads {
		if status, _ := os.ReadFile(process + "/task/" + thread.Name() + "/status"); hasMemory(status) {
			return status
		}
	}
	return first
}

// statusField reads a number from /proc/PID/status. The kernel escapes line
// breaks in the one field that a process can choose, its name.
func statusField(status []byte, name string) int64 {
	_, rest, _ := strings.Cut(string(status), "\n"+name+":")
	line, _, _ := strings.Cut(rest, "\n")
	n, _ := strconv.ParseInt(strings.TrimSpace(strings.TrimSuffix(line, "kB")), 10, 64)
	return n
}
