package sandbox

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// diskInterval is the least time between two counts of a jail's files.
const diskInterval = time.Second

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

// watchDisk closes full once the writable mounts hold more than limit.
func watchDisk(mounts []Mount, limit int64) (full <-chan struct{}, stop func()) {
	over := make(chan struct{})
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		for pause := diskInterval; ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
			began, left := time.Now(), limit
			for _, m := range mounts {
				if m.Writable {
					left -= diskUsage(ctx, m.Host, left)
				}
			}
			if left < 0 {
				close(over)
				return
			}
			pause = max(diskInterval, 10*time.Since(began))
		}
	}()
	return over, stop
}

// diskUsage counts until it has more than enough. The jail is changing the
// folder meanwhile, so it goes through a root that no link can lead out of.
func diskUsage(ctx context.Context, dir string, enough int64) (bytes int64) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return 0
	}
	defer root.Close()
	var count func(*os.Root)
	count = func(root *os.Root) {
		// O_DIRECTORY keeps a pipe that has taken a folder's place from blocking.
		folder, err := root.OpenFile(".", os.O_RDONLY|syscall.O_DIRECTORY, 0)
		if err != nil {
			return
		}
		names, _ := folder.Readdirnames(0)
		folder.Close()
		for _, name := range names {
			info, err := root.Lstat(name)
			if bytes > enough || ctx.Err() != nil {
				return
			} else if err != nil {
				continue
			}
			if bytes += max(4096, info.Sys().(*syscall.Stat_t).Blocks*512); info.IsDir() {
				if inner, err := root.OpenRoot(name + "/."); err == nil {
					count(inner)
					inner.Close()
				}
			}
		}
	}
	count(root)
	return bytes
}
