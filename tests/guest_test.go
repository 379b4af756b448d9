//go:build linux && vm

package tests

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/tools"
)

const (
	// orchestratorInGuest is the guest's one way out, which QEMU forwards to the host's loopback.
	orchestratorInGuest = "10.0.2.100:8443"
	// guestPatience is longer than patience, since every instruction is emulated.
	guestPatience = 6 * time.Minute
)

// A guest is a Debian VM with the units of packaging/systemd, installed as
// docs/images.md says. For the test alone it has a shell on its second serial port.
type guest struct {
	t    *testing.T
	dir  string
	root string

	qemu  *process
	shell net.Conn
	lines *bufio.Reader
}

// installGuest links Debian's files into $3, adds minion's, and makes the disk.
const installGuest = `
debian=$1 binary=$2 root=$3 codex=$4 tools=$5 disk=$6 units=../packaging/systemd
trap 'rm -rf "$root"' EXIT
cp -al "$debian" "$root"
cp "$binary" "$root/usr/local/bin/minion"
mkdir -p "$root/var/cache/minion/tools" "$root/etc/minion" "$root/etc/systemd/system/minion-worker.service.d"
cp -a "$codex" "$root/var/cache/minion/tools/$tools"
chmod -R a+rX "$root/var/cache/minion"
cp $units/*.service "$root/etc/systemd/system"
cp $units/provisioned.conf "$root/etc/systemd/system/minion-worker.service.d"
cp --remove-destination -r --no-preserve=mode testdata/guest/. "$root"
systemctl --root "$root" --quiet enable minion-worker systemd-networkd test-shell
systemd-sysusers --root "$root" "$PWD/$units/minion.sysusers"
mkfs.ext4 -q -d "$root" "$disk" 4G
`

func newGuest(t *testing.T) *guest {
	t.Helper()
	dir, err := os.MkdirTemp("", "guest-") // a test's own folder is too deep for a socket
	expect.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	g := &guest{t: t, dir: dir, root: os.Getenv("MINION_GUEST_ROOT")}
	if g.root == "" {
		t.Fatal("MINION_GUEST_ROOT is not set; run make test-vm")
	}
	codex := filepath.Dir(filepath.Dir(clis[modelapi.Codex].Root))
	if out, err := exec.Command("sh", "-ec", installGuest, "sh",
		g.root, plainBinary, g.root+"."+filepath.Base(dir), codex, "codex-"+tools.Version(modelapi.Codex), dir+"/root.img").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return g
}

// boot starts the guest, whose one forwarded port leads to an address of this host.
func (g *guest) boot(forward string, more ...string) {
	g.t.Helper()
	socket := filepath.Join(g.dir, "shell")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	expect.NoError(g.t, err)
	defer listener.Close()
	cmd := exec.Command("qemu-system-x86_64", append([]string{
		// With two emulated processors, the kernel can crash under QEMU 7.2.
		"-accel", "tcg", "-machine", "q35", "-cpu", "max", "-m", "2048", "-smp", "1", "-nodefaults", "-display", "none", "-no-reboot",
		"-serial", "stdio", "-serial", "unix:" + socket,
		"-kernel", g.root + "/vmlinuz", "-initrd", g.root + "/initrd.img", "-append", "root=/dev/vda rw console=ttyS0 quiet panic=-1 systemd.firstboot=off",
		"-drive", "file=" + g.dir + "/root.img,format=raw,if=virtio",
		"-netdev", fmt.Sprintf("user,id=n,restrict=on,guestfwd=tcp:%s-cmd:socat STDIO TCP:%s", orchestratorInGuest, forward),
		"-device", "virtio-net-pci,netdev=n,romfile=",
	}, more...)...)
	g.qemu = start(g.t, cmd)
	console := &g.qemu.stdout
	g.t.Cleanup(func() {
		if g.t.Failed() {
			g.t.Log("the console:\n" + console.String())
		}
	})
	expect.NoError(g.t, listener.SetDeadline(time.Now().Add(patience)))
	g.shell, err = listener.Accept()
	expect.NoError(g.t, err)
	g.lines = bufio.NewReader(g.shell)
	g.read()
}

// read returns what the shell prints before its next prompt, and the status in that.
func (g *guest) read() (output, status string) {
	g.t.Helper()
	expect.NoError(g.t, g.shell.SetDeadline(time.Now().Add(guestPatience)))
	for {
		line, err := g.lines.ReadString('\n')
		if err != nil {
			g.t.Fatalf("%v, after:\n%s", err, output)
		}
		if status, done := strings.CutPrefix(line, "STATUS "); done {
			return strings.TrimSpace(output), strings.TrimSpace(status)
		}
		output += line
	}
}

// run runs a script as the guest's root. It must succeed.
func (g *guest) run(script string) string {
	g.t.Helper()
	send := func(script string) (string, string) {
		_, err := fmt.Fprintln(g.shell, base64.StdEncoding.EncodeToString([]byte(script)))
		expect.NoError(g.t, err)
		return g.read()
	}
	output, status := send(script)
	if status != "0" {
		journal, _ := send("journalctl -b -u 'minion*' -n 60 -o cat")
		g.t.Fatalf("in the guest, %s\nexited with %s:\n%s\n\nThe journal:\n%s", script, status, output, journal)
	}
	return output
}

// awaitLog returns the first line of this boot's journal of a unit that matches.
func (g *guest) awaitLog(unit, pattern string) string {
	g.t.Helper()
	return g.run(fmt.Sprintf("grep -m1 -E '%s' <(timeout 240 journalctl -b -f -n all -o cat -u %s 2>&1)", pattern, unit))
}

func (g *guest) powerOff() {
	g.t.Helper()
	g.run("sync")
	g.qemu.kill()
	g.shell.Close()
}
