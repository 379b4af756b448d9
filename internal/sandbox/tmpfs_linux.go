package sandbox

import (
	"fmt"
	"os"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// inodeSize is about what an empty file takes of memory.
const inodeSize = 1 << 10

var errUncountable = fmt.Errorf("%w: it mounted a ramfs or an unbounded tmpfs, whose use cannot be counted", ErrMemory)

// storedInMemory returns the bytes in a jail's memory-backed file systems: Home, Temp, /dev/shm, and
// those that it has mounted in namespaces of its own.
func storedInMemory(initPID int) (bytes int64, _ error) {
	counted := map[uint64]bool{}
	for _, mount := range mountTable("/proc/self") {
		counted[deviceOf(mount)] = true // the host's are not the jail's to answer for
	}
	for _, path := range pathsIntoFileSystems(initPID) {
		file, system, ok := inspect(path)
		if !ok || counted[file.Dev] || (system.Type != unix.TMPFS_MAGIC && system.Type != unix.RAMFS_MAGIC) {
			continue
		}
		if system.Blocks == 0 || system.Files == 0 {
			return 0, errUncountable
		}
		counted[file.Dev] = true
		bytes += usedBytes(system) + int64(system.Files-system.Ffree)*inodeSize
	}
	return bytes, nil
}

// pathsIntoFileSystems returns the jail's memory-backed mount points, and the files that it holds,
// which can be on a file system that it has unmounted.
func pathsIntoFileSystems(initPID int) (paths []string) {
	type view struct {
		namespace   string
		device, dir uint64 // of the root
	}
	seen := map[view]bool{}
	for _, thread := range jailThreads(initPID) {
		paths = append(paths, heldFiles(thread)...)
		namespace, _ := os.Readlink(thread + "/ns/mnt")
		root, _, _ := inspect(thread + "/root")
		v := view{namespace, root.Dev, root.Ino}
		if seen[v] {
			continue
		}
		seen[v] = true
		for _, mount := range mountTable(thread) {
			if isInMemory(mount) {
				paths = append(paths, thread+"/root"+mount.Mountpoint)
			}
		}
	}
	return paths
}

func isInMemory(mount *mountinfo.Info) bool {
	return mount.FSType == "tmpfs" || mount.FSType == "ramfs"
}
