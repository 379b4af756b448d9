//go:build unix

package disk

import (
	"os"
	"syscall"
)

// ForeignOwner says who owns path, if it exists and that is another user.
func ForeignOwner(path string) (uid, gid int, foreign bool) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, 0, false
	}
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid), int(stat.Uid) != os.Geteuid()
}
