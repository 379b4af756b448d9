package sandbox

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// stageDir exists on every host, and the jail gets its own.
const stageDir = "/tmp"

// onOwnThread runs f on a thread that ends when f returns. A jail is tied to
// the thread that started it, and [stage] changes that thread for good.
func onOwnThread(f func()) {
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			f()
			return
		}
		// The main thread never ends, and /proc/self shows its mounts. Keep it
		// occupied until another thread has taken the work.
		taken := make(chan struct{})
		onOwnThread(func() { close(taken); f() })
		<-taken
		runtime.UnlockOSThread()
	}()
}

// stage lets an unprivileged bubblewrap reach paths that lie below folders
// which only root may enter, such as the state folder. It gives the calling
// thread a mount namespace of its own, mounts each path in an open place
// there, and returns those places. Nothing changes for the rest of the host.
func stage(paths []string) ([]string, error) {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return nil, fmt.Errorf("root may not create a mount namespace here (%w); run minion as an ordinary user", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return nil, fmt.Errorf("detach the mount namespace: %w", err)
	}
	// The paths are opened first, because the stage may cover some of them.
	sources := make([]*os.File, len(paths))
	for i, path := range paths {
		source, err := os.OpenFile(path, unix.O_PATH, 0)
		if err != nil {
			return nil, err
		}
		defer source.Close()
		sources[i] = source
	}
	if err := unix.Mount("minion", stageDir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=0755,size=64k"); err != nil {
		return nil, fmt.Errorf("mount the stage: %w", err)
	}
	staged := make([]string, len(paths))
	for i, source := range sources {
		staged[i] = stageDir + "/" + strconv.Itoa(i)
		if err := bind(source, staged[i]); err != nil {
			return nil, fmt.Errorf("stage %s: %w", paths[i], err)
		}
	}
	return staged, nil
}

func bind(source *os.File, target string) error {
	info, err := source.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.Mkdir(target, 0o755)
	} else {
		err = os.WriteFile(target, nil, 0o644)
	}
	return errors.Join(err, unix.Mount(fmt.Sprintf("/proc/thread-self/fd/%d", source.Fd()), target, "", unix.MS_BIND|unix.MS_REC, ""))
}
