package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	idfiles "github.com/moby/sys/user"
	"golang.org/x/sys/unix"
)

// An idRange is count user or group IDs, from first.
type idRange struct{ first, count int64 }

func (r idRange) has(id int64) bool { return id >= r.first && id < r.first+r.count }

// spareIDs are ranges that neither distributions nor systemd give out. The second is for a
// container, which often has only 65,536 IDs.
var spareIDs = []idRange{{0x7000_0000, 0x0800_0000}, {60706, 478}}

// jailUser returns whom root's jails run as: the named account, or else an ID of this process's own.
func jailUser(name string) (*syscall.Credential, error) {
	if name == "" {
		return privateUser()
	}
	account, err := user.Lookup(name)
	if err != nil {
		return nil, fmt.Errorf("sandbox.user: %w; name an unprivileged account", err)
	}
	uid, uidErr := strconv.ParseUint(account.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(account.Gid, 10, 32)
	if uidErr != nil || gidErr != nil || uid == 0 || gid == 0 {
		return nil, fmt.Errorf("sandbox.user: %s has root's user or group ID; name an unprivileged account", name)
	}
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, nil
}

var privateUser = sync.OnceValues(func() (*syscall.Credential, error) {
	users, userErr := idfiles.ParseIDMapFile("/proc/self/uid_map")
	groups, groupErr := idfiles.ParseIDMapFile("/proc/self/gid_map")
	if err := errors.Join(userErr, groupErr); err != nil {
		return nil, fmt.Errorf("choose a user for sandboxes: %w; the kernel must have user namespaces", err)
	}
	taken := slices.Concat(subordinateIDs(), runningIDs())
	id, ok := chooseID(func(id int64) bool {
		isTaken := slices.ContainsFunc(taken, func(r idRange) bool { return r.has(id) })
		return isMapped(users, id) && isMapped(groups, id) && !isTaken && !hasAccount(id) && reserve(id)
	})
	if !ok {
		return nil, errors.New("this system has no spare user ID for sandboxes; name an account in sandbox.user")
	}
	return &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}, nil
})

// chooseID draws spare IDs until claim takes one.
func chooseID(claim func(id int64) bool) (int64, bool) {
	const draws = 1000
	for _, spare := range spareIDs {
		for range draws {
			if id := spare.first + rand.Int64N(spare.count); claim(id) {
				return id, true
			}
		}
	}
	return 0, false
}

func isMapped(mapping []idfiles.IDMap, id int64) bool {
	return slices.ContainsFunc(mapping, func(m idfiles.IDMap) bool { return idRange{m.ID, m.Count}.has(id) })
}

func hasAccount(id int64) bool {
	name := strconv.FormatInt(id, 10)
	_, userErr := user.LookupId(name)
	_, groupErr := user.LookupGroupId(name)
	return userErr == nil || groupErr == nil
}

// subordinateIDs are those that users may give to their containers.
func subordinateIDs() (ranges []idRange) {
	for _, path := range []string{"/etc/subuid", "/etc/subgid"} {
		entries, _ := idfiles.ParseSubIDFile(path) // a host without the file gives none
		for _, entry := range entries {
			ranges = append(ranges, idRange{entry.SubID, entry.Count})
		}
	}
	return ranges
}

// runningIDs are the user and group IDs of the host's processes.
func runningIDs() (ranges []idRange) {
	for _, process := range numberedEntries("/proc") {
		status, _ := os.ReadFile(process + "/status") // it may have ended
		for _, name := range []string{"Uid", "Gid", "Groups"} {
			for field := range strings.FieldsSeq(statusLine(status, name)) {
				id, _ := strconv.ParseInt(field, 10, 64)
				ranges = append(ranges, idRange{id, 1})
			}
		}
	}
	return ranges
}

// reserve keeps other minions from choosing id, by holding a socket's name until this process ends.
// Nothing listens on the socket.
func reserve(id int64) bool {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	if unix.Bind(socket, &unix.SockaddrUnix{Name: fmt.Sprintf("@minion/sandbox-user/%d", id)}) != nil {
		_ = unix.Close(socket)
		return false
	}
	return true
}

// Lend makes a folder that no jail has seen yet writable for jails.
func (h *Host) Lend(dir string) error {
	if h.user == nil {
		return nil
	}
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, int(h.user.Uid), int(h.user.Gid))
	})
}
