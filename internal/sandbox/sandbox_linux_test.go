package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/tools"
)

var roomy = Limits{Memory: 512 << 20, Processes: 128, Disk: 128 << 20}

func newHost(t *testing.T) *Host {
	t.Helper()
	if !tools.HasSystemBubblewrap() {
		_, err := tools.Install(t.Context(), modelapi.Codex, func() {})
		expect.NoError(t, err)
	}
	bubblewrap, err := tools.Bubblewrap("")
	expect.NoError(t, err)
	h, err := NewHost(bubblewrap, "", System{})
	expect.NoError(t, err)
	return h
}

func shell(t *testing.T, script string, stdout io.Writer) *Process {
	t.Helper()
	p, err := newHost(t).Start(Spec{
		Args: []string{"bash", "-c", script}, Env: []string{"PATH=/usr/bin:/bin"}, Dir: Home, Limits: roomy, Stdout: stdout,
		Files: []File{{Path: Home + "/.config/given", Data: []byte("given")}},
	})
	expect.NoError(t, err)
	return p
}

func TestJailHasItsOwnOfEverything(t *testing.T) {
	t.Setenv("HOST_SECRET", "x")
	inherited, err := syscall.Open("/", syscall.O_RDONLY, 0) // as a careless parent would leave it
	expect.NoError(t, err)
	high, err := unix.FcntlInt(uintptr(inherited), unix.F_DUPFD, 100)
	expect.NoError(t, errors.Join(err, syscall.Close(inherited)))
	defer syscall.Close(high)
	var out bytes.Buffer
	expect.NoError(t, shell(t, `
		readlink /proc/self/ns/{user,mnt,pid,net,ipc,uts}
		echo $(cat .config/given) $(id -un) env=$(cat /proc/*/environ | grep -c HOST_SECRET) fds=$(ls /proc/self/fd)
		head -c 100M /dev/zero >/tmp/big; echo size=$(stat -c %s /tmp/big)
		touch /x /dev/x /etc/x || echo read-only`, &out).Wait())
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts"} {
		ours, err := os.Readlink("/proc/self/ns/" + kind)
		expect.NoError(t, err)
		expect.Lacks(t, out.String(), ours)
	}
	expect.Contains(t, out.String(), "uts:[", "given minion env=0 fds=0 1 2 3\n", "size=67108864", "read-only")
}

func TestListenerIsTheWayOut(t *testing.T) {
	p := shell(t, "echo hello >/dev/tcp/"+strings.Replace(Address, ":", "/", 1)+"; sleep 600", nil)
	conn, err := p.Listener.Accept()
	expect.NoError(t, err)
	defer conn.Close()
	said, err := io.ReadAll(conn)
	expect.NoError(t, err)
	expect.Equal(t, "what was said", string(said), "hello\n")
	p.Kill()
	if err := p.Wait(); err == nil || errors.Is(err, ErrUnverified) {
		t.Errorf("after Kill: %v", err)
	}
	_, err = p.Listener.Accept()
	expect.Error(t, err, "closed")
}

func TestLimitsHoldForTheJailAsAWhole(t *testing.T) {
	for script, want := range map[string]error{
		// Each of these is within the limit for one process.
		"for i in 1 2 3 4; do dd if=/dev/zero bs=200M count=1 | sleep 600 & done; wait": ErrMemory,
		"while :; do sleep 600 & done": ErrProcesses,
	} {
		if err := shell(t, script, nil).Wait(); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", script, err, want)
		}
	}
}

// The kernel shows no memory in the status of a process whose first thread has exited.
func TestMemoryCountsWithoutAFirstThread(t *testing.T) {
	hog := fmt.Sprintf(`async { 1 until qx(cat /proc/$$/status) =~ /zombie/; $x = "x"; $x x= 150e6; sleep 20 }; syscall %d, 0`, unix.SYS_EXIT)
	expect.Equal(t, "the end", shell(t, "for i in 1 2 3 4; do perl -Mthreads -e '"+hog+"' & done; wait", nil).Wait(), ErrMemory)
}

func TestFailureToStartNamesItsCause(t *testing.T) {
	_, err := newHost(t).Start(Spec{Args: []string{"true"}, Dir: "/nowhere", Limits: roomy})
	expect.Error(t, err, "/nowhere")
}

func TestRemedy(t *testing.T) {
	ubuntu := func(name string) string {
		return map[string]string{"kernel/apparmor_restrict_unprivileged_userns": "1"}[name]
	}
	for _, complaint := range []string{"bwrap: setting up uid map: Permission denied", "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted"} {
		expect.Contains(t, remedy(complaint, "/usr/bin/bwrap", ubuntu), `"/usr/bin/bwrap" flags=(unconfined) { userns, }`, "apparmor_parser -r")
	}
	expect.Lacks(t, remedy("bwrap: Can't find source path", "/usr/bin/bwrap", ubuntu), "AppArmor")
}

func TestExposes(t *testing.T) {
	dir := t.TempDir()
	expect.NoError(t, errors.Join(os.Mkdir(dir+"/state", 0o700), os.Symlink(dir+"/state", dir+"/link")))
	for private, want := range map[string]string{
		dir + "/state/not/yet": dir + "/link", dir: dir + "/link", dir + "/state2": "", "/usr/local/etc/minion.toml": "/usr",
	} {
		expect.Equal(t, private, System{}.Exposes([]string{dir + "/link"}, private), want)
	}
}

// Plain files stand in for the kernel's, so this shows what is written and no more.
func TestCgroupSettings(t *testing.T) {
	dir := t.TempDir()
	expect.NoError(t, errors.Join(writeSetting(dir, "cgroup.controllers", "cpu memory pids"), writeSetting(dir, "cgroup.procs", "42\n43\n")))
	expect.Equal(t, "a group that is shared", adoptCgroup(dir, 42), nil)
	expect.NoError(t, writeSetting(dir, "cgroup.procs", "42\n"))
	group, err := adoptCgroup(dir, 42).create(roomy)
	expect.NoError(t, err)
	defer group.remove()
	path := group.dir.Name()
	expect.Equal(t, "settings",
		[][]string{readFields(filepath.Join(dir, "engine"), "cgroup.procs"), readFields(path, "memory.max"), readFields(path, "pids.max")},
		[][]string{{"42"}, {"536870912"}, {"128"}})
	expect.NoError(t, writeSetting(path, "memory.events", "oom 1\noom_kill 1\n"))
	expect.Equal(t, "out of memory", errors.Is(group.broken(), ErrMemory), true)
}

func TestWritableMountIsBoundedAndCanBeRemoved(t *testing.T) {
	h, dir := newHost(t), filepath.Join(t.TempDir(), "lent")
	expect.NoError(t, errors.Join(os.Mkdir(dir, 0o755), h.Lend(dir)))
	p, err := h.Start(Spec{
		Args: []string{"sh", "-c", "mkdir -p a/b; ln -s / out; for f in 1 2; do head -c 70M /dev/zero >a/b/$f; done; chmod 555 a/b; sleep 600"},
		Env:  []string{"PATH=/usr/bin:/bin"}, Dir: "/lent", Limits: roomy, Mounts: []Mount{{dir, "/lent", true}},
	})
	expect.NoError(t, err)
	expect.Equal(t, "the end", p.Wait(), ErrDisk)
	expect.NoError(t, Remove(dir))
}
