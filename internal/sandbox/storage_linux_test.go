package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/tools"
)

var tight = Limits{Memory: 192 << 20, Processes: 128, Disk: 32 << 20}

// inLentFolder runs a script in a writable mount, and returns how the jail ended.
func inLentFolder(t *testing.T, limits Limits, script string) error {
	t.Helper()
	h, dir := newHost(t), filepath.Join(t.TempDir(), "lent")
	expect.NoError(t, errors.Join(os.Mkdir(dir, 0o755), h.Lend(dir)))
	p, err := h.Start(Spec{
		Args: []string{"bash", "-ec", script}, Env: []string{"PATH=/usr/bin:/bin"}, Stderr: t.Output(),
		Dir: "/lent", Limits: limits, Mounts: []Mount{{dir, "/lent", true}},
	})
	expect.NoError(t, err)
	defer func() { expect.NoError(t, Remove(dir)) }()
	return p.Wait()
}

func TestHiddenFilesCountAgainstTheDiskLimit(t *testing.T) {
	// Two files of 20 MiB are over the limit. This script deletes its files before it fills them.
	const deleted = `perl -e '%s for (1 .. %d) { open my $f, "+>", $_; unlink $_; syswrite $f, "x" x (20 << 20); %s } sleep 15'`
	// These two are seen by the growth of the disk, so they write on while other tests delete their files.
	undumpable := fmt.Sprintf("syscall %d, %d, 0;", unix.SYS_PRCTL, unix.PR_SET_DUMPABLE)
	mapped := fmt.Sprintf("syscall %d, 0, 4096, %d, %d, fileno $f, 0;", unix.SYS_MMAP, unix.PROT_READ, unix.MAP_SHARED)
	for name, script := range map[string]string{
		"deleted and open":              fmt.Sprintf(deleted, "", 2, "push @open, $f;"),
		"open in an undumpable process": fmt.Sprintf(deleted, undumpable, 12, "push @open, $f; sleep 1;"),
		"deleted and mapped":            fmt.Sprintf(deleted, "", 12, mapped+"sleep 1;"),
		"in an unreadable folder":       "mkdir -m 300 a; for f in 1 2; do head -c 20M /dev/zero >a/$f; done; chmod 0 a; sleep 15",
		"in an unsearchable folder":     "mkdir a; for f in 1 2; do head -c 20M /dev/zero >a/$f; done; chmod 400 a; sleep 15",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expect.Equal(t, "the end", inLentFolder(t, tight, script), ErrDisk)
		})
	}
}

func TestNestedFileSystemsCountAgainstTheMemoryLimit(t *testing.T) {
	const fill = "for f in 1 2 3 4 5 6 7; do head -c 30M /dev/zero >$f; done; sleep 15"
	for name, mount := range map[string]string{
		"a tmpfs":                  `mount -t tmpfs x "/tmp/a b"; cd "/tmp/a b"`,
		"a tmpfs without a size":   `mount -t tmpfs -o size=0 x "/tmp/a b"; cd "/tmp/a b"`,
		"a ramfs":                  `mount -t ramfs x "/tmp/a b"; cd "/tmp/a b"`,
		"a tmpfs that is detached": `mount -t tmpfs x "/tmp/a b"; cd "/tmp/a b"; umount -l "/tmp/a b"`,
	} {
		t.Run(name, func(t *testing.T) {
			script := fmt.Sprintf(`mkdir "/tmp/a b"; unshare -Urm sh -ec '%s; %s'`, mount, fill)
			expect.Error(t, inLentFolder(t, tight, script), ErrMemory.Error())
		})
	}
	t.Run("a tmpfs that no process is in", func(t *testing.T) {
		script := `mkdir "/tmp/a b"; unshare -Urm sh -ec 'mount -t tmpfs x "/tmp/a b"
			for f in 1 2 3 4 5 6 7; do fallocate -l 30M "/tmp/a b/$f"; done; sleep 15'`
		expect.Equal(t, "the end", inLentFolder(t, tight, script), ErrMemory)
	})
}

func TestHiddenFilesWithinTheLimitsAreLeftAlone(t *testing.T) {
	expect.NoError(t, inLentFolder(t, tight, `
		mkdir -m 0 closed
		exec 3>deleted 4>kept; rm deleted; head -c 14M /dev/zero >&3; head -c 14M /dev/zero >&4
		unshare -Urm sh -ec 'mount -t tmpfs x /tmp; head -c 30M /dev/zero >/tmp/f; sleep 2.5 & sleep 2.5'
		test $(stat -c %a closed) = 0`))
}

// Root can read any folder and any process, so it runs the tests above once more as an ordinary user.
func TestHiddenFilesCountForAnOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		expect.Equal(t, "the user of jails", newHost(t).user, nil) // the tests above have run as that user
		return
	}
	h, dir := newHost(t), t.TempDir()
	expect.NoError(t, errors.Join(os.Chmod(filepath.Dir(dir), 0o755), h.Lend(dir)))
	bubblewrap, err := tools.Bubblewrap("")
	expect.NoError(t, err)
	for name, source := range map[string]string{"bwrap": bubblewrap, "test": h.self} {
		program, err := os.ReadFile(source)
		expect.NoError(t, errors.Join(err, os.WriteFile(filepath.Join(dir, name), program, 0o755)))
	}
	cmd := exec.CommandContext(t.Context(), filepath.Join(dir, "test"), "-test.v", "-test.parallel=5", "-test.run=CountAgainst|WithinTheLimits")
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir, "TMPDIR=" + dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: h.user}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	expect.Contains(t, string(out), "--- PASS: TestHiddenFilesCountAgainstTheDiskLimit")
}
