package control

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/minion-appliance/minion/internal/disk"
)

// withSocketPath gives use a name for the socket that is short enough for the
// kernel, however deep the state folder lies.
func withSocketPath(stateDir string, use func(string) error) error {
	dir, err := os.Open(stateDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName))
}

// AsOwner has root act as the owner of the state folder for the time of f. So
// it leaves no file that the service cannot open, and follows no link that the
// service's user could not.
func AsOwner(stateDir string, f func() error) error {
	uid, gid, foreign := disk.ForeignOwner(stateDir)
	if !foreign {
		return f()
	}
	if os.Geteuid() != 0 {
		return fmt.Errorf("%s belongs to user %d; run this as that user, or as root", stateDir, uid)
	}
	ownGID := os.Getegid()
	err := errors.Join(syscall.Setegid(gid), syscall.Seteuid(uid))
	if err == nil {
		err = f()
	}
	return errors.Join(err, syscall.Seteuid(0), syscall.Setegid(ownGID))
}
