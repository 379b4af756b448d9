package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// heldDisk is what a jail's processes hold in its writable mounts, beyond the files that have names.
type heldDisk struct {
	devices map[uint64]bool // of the writable mounts, as the mount table gives them
	hosts   map[uint64]bool // the same, as stat gives them

	// deleted has the size of each deleted file, by inode.
	deleted map[uint64]int64
	// unsized are the inodes of files whose size /proc does not show.
	unsized map[uint64]bool
	// unknown says that the jail holds files of which /proc shows nothing.
	unknown bool
}

func findHeldDisk(initPID int, writable []Mount) *heldDisk {
	h := &heldDisk{
		devices: map[uint64]bool{}, hosts: map[uint64]bool{},
		deleted: map[uint64]int64{}, unsized: map[uint64]bool{},
	}
	for _, mount := range mountTable(fmt.Sprint("/proc/", initPID)) {
		if slices.ContainsFunc(writable, func(m Mount) bool { return m.Path == mount.Mountpoint }) {
			h.devices[deviceOf(mount)] = true
		}
	}
	for _, m := range writable {
		folder, _, _ := inspect(m.Host)
		h.hosts[folder.Dev] = true
	}
	for _, process := range numberedEntries(jailRoot(initPID) + "/proc") {
		mapsRead := false // threads share their mappings
		for _, thread := range numberedEntries(process + "/task") {
			h.addOpenFiles(thread)
			mapsRead = mapsRead || h.addMappedFiles(thread)
		}
	}
	for inode := range h.deleted {
		delete(h.unsized, inode)
	}
	return h
}

func (h *heldDisk) addOpenFiles(thread string) {
	if unix.Access(thread+"/fd", unix.R_OK) != nil {
		h.addUndumpable(thread)
		return
	}
	for _, link := range heldFiles(thread) {
		file, system, ok := inspect(link)
		switch {
		case !ok:
		case file.Mode&unix.S_IFMT == unix.S_IFSOCK:
			info, _ := os.ReadFile(thread + "/fdinfo" + strings.TrimPrefix(link, thread+"/fd"))
			h.unknown = h.unknown || hasFilesInTransit(info)
		case file.Nlink > 0, system.Flags&unix.ST_RDONLY != 0:
		case h.hosts[file.Dev], system.Type == unix.OVERLAYFS_SUPER_MAGIC: // whose files can have a layer's device
			h.deleted[file.Ino] = diskSize(file.Blocks)
		}
	}
}

// addUndumpable is for a thread whose descriptors only root may follow.
func (h *heldDisk) addUndumpable(thread string) {
	if _, err := os.ReadDir(thread + "/fdinfo"); errors.Is(err, fs.ErrPermission) { // before Linux 5.14
		status, _ := os.ReadFile(thread + "/status")
		h.unknown = h.unknown || statusField(status, "FDSize") > 0
		return
	}
	mounts := mountTable(thread)
	for _, path := range numberedEntries(thread + "/fdinfo") {
		info, _ := os.ReadFile(path)
		h.unknown = h.unknown || hasFilesInTransit(info)
		if slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool {
			return int64(m.ID) == statusField(info, "mnt_id") && h.devices[deviceOf(m)] && strings.HasPrefix(m.Options, "rw")
		}) {
			h.unsized[uint64(statusField(info, "ino"))] = true
		}
	}
}

// hasFilesInTransit reports whether descriptors have been sent to a socket, and not yet received.
func hasFilesInTransit(fdinfo []byte) bool { return statusField(fdinfo, "scm_fds") > 0 }

// addMappedFiles reports whether the thread has any mappings. One that has exited has none.
func (h *heldDisk) addMappedFiles(thread string) bool {
	maps, _ := os.ReadFile(thread + "/maps")
	for line := range strings.Lines(string(maps)) {
		if !strings.HasSuffix(line, " (deleted)\n") {
			continue
		}
		var skipped string
		var major, minor uint32
		var inode uint64
		_, err := fmt.Sscanf(line, "%s %s %s %x:%x %d", &skipped, &skipped, &skipped, &major, &minor, &inode)
		if err == nil && h.devices[unix.Mkdev(major, minor)] {
			h.unsized[inode] = true
		}
	}
	return len(maps) > 0
}
