package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
)

// counterPath is the name under which this executable counts files that their owner may not read.
const counterPath = "/run/minion/count"

// A diskWatchdog holds one jail's writable mounts to its disk limit.
type diskWatchdog struct {
	host     *Host
	writable []Mount
	limit    int64
	// leastUsed is the least that each writable mount's file system has been seen to hold.
	leastUsed []int64
}

func newDiskWatchdog(host *Host, spec Spec) *diskWatchdog {
	d := &diskWatchdog{host: host, limit: spec.Limits.Disk}
	for _, m := range spec.Mounts {
		if m.Writable {
			_, system, _ := inspect(m.Host) // a jail does not start if it is missing
			d.writable, d.leastUsed = append(d.writable, m), append(d.leastUsed, usedBytes(system))
		}
	}
	return d
}

// check returns [ErrDisk] if the jail holds more than its limit.
func (d *diskWatchdog) check(ctx context.Context, initPID int) error {
	if len(d.writable) == 0 {
		return nil
	}
	// Processes come second, so that a file which is deleted meanwhile is known not to count twice.
	files := fileCounter{enough: d.limit, inodes: map[uint64]bool{}}
	for _, m := range d.writable {
		files.addTree(ctx, m.Host)
	}
	held := findHeldDisk(initPID, d.writable)
	if files.incomplete {
		var err error
		if files.bytes, err = d.countAsOwner(ctx); err != nil {
			held.unknown = true
		}
	}
	used := files.bytes
	for inode, size := range held.deleted {
		if !files.inodes[inode] {
			used += size
		}
	}
	for inode := range held.unsized {
		held.unknown = held.unknown || !files.inodes[inode]
	}
	// A jail that holds files of unknown size answers for all that the disk has gained.
	if growth := d.growth(); held.unknown {
		used = max(used, growth)
	}
	if used > d.limit {
		return ErrDisk
	}
	return nil
}

// growth is the most that a writable mount's file system has grown, by anyone's doing, while the jail has run.
func (d *diskWatchdog) growth() (bytes int64) {
	for i, m := range d.writable {
		_, system, _ := inspect(m.Host)
		d.leastUsed[i] = min(d.leastUsed[i], usedBytes(system))
		bytes = max(bytes, usedBytes(system)-d.leastUsed[i])
	}
	return bytes
}

// countAsOwner counts the writable mounts in a new user namespace, where an ordinary user may read
// any folder of their own, whatever its mode. Changing the modes would disturb the jail's tests.
func (d *diskWatchdog) countAsOwner(ctx context.Context) (int64, error) {
	args := slices.Concat([]string{
		"--unshare-user", "--unshare-net", "--uid", "0", "--cap-drop", "ALL", "--cap-add", "CAP_DAC_READ_SEARCH",
		"--die-with-parent", "--ro-bind", d.host.self, counterPath,
	}, d.host.system.arguments())
	for i, m := range d.writable {
		args = append(args, "--ro-bind", m.Host, fmt.Sprint("/counted/", i))
	}
	cmd := exec.CommandContext(ctx, d.host.bubblewrap, append(args, "--", counterPath, "/counted", fmt.Sprint(d.limit))...)
	cmd.Env = []string{}
	printed, err := cmd.Output()
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(string(printed), 10, 64)
}

// printCount is the program that countAsOwner runs. It returns its exit status.
func printCount(dir, limit string) int {
	enough, err := strconv.ParseInt(limit, 10, 64)
	files := fileCounter{enough: enough, inodes: map[uint64]bool{}}
	files.addTree(context.Background(), dir)
	if err != nil || files.incomplete {
		return 1
	}
	fmt.Print(files.bytes)
	return 0
}

// A fileCounter adds up files until it has more than enough.
type fileCounter struct {
	enough, bytes int64
	inodes        map[uint64]bool // of the files counted
	incomplete    bool            // some folder could not be read
}

// diskSize is what a file of that many blocks counts as. Empty files take room too.
func diskSize(blocks int64) int64 { return max(4096, blocks*512) }

// addTree counts a folder that a jail is changing, through a root that no link can lead out of.
func (c *fileCounter) addTree(ctx context.Context, dir string) {
	if root, err := os.OpenRoot(dir); c.succeeded(err) {
		c.addFolder(ctx, root)
	}
}

// addFolder counts what is in root, and closes it.
func (c *fileCounter) addFolder(ctx context.Context, root *os.Root) {
	defer root.Close()
	// O_DIRECTORY keeps a pipe that has taken a folder's place from blocking.
	folder, err := root.OpenFile(".", os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if !c.succeeded(err) {
		return
	}
	names, _ := folder.Readdirnames(0)
	folder.Close()
	for _, name := range names {
		if c.bytes > c.enough || ctx.Err() != nil {
			return
		}
		info, err := root.Lstat(name)
		if !c.succeeded(err) {
			continue
		}
		stat := info.Sys().(*syscall.Stat_t)
		c.bytes += diskSize(stat.Blocks)
		c.inodes[stat.Ino] = true
		if !info.IsDir() {
			continue
		}
		if inner, err := root.OpenRoot(name + "/."); c.succeeded(err) {
			c.addFolder(ctx, inner)
		}
	}
}

// succeeded notes an error that hides files. Any other means that the jail has just changed the entry.
func (c *fileCounter) succeeded(err error) bool {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EMFILE) {
		c.incomplete = true
	}
	return err == nil
}
