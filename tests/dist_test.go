//go:build linux && dist

package tests

import (
	"debug/elf"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
)

func shell(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", script, err, out)
	}
	return string(out)
}

// clone takes what is committed, as a user would get it.
func clone(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	shell(t, "..", `git clone -q "file://$PWD" "$TO"`, "TO="+dir)
	return dir
}

// expectDemo runs a program as an ordinary user with an empty home, into which it must fetch the CLI.
func expectDemo(t *testing.T, program string) {
	t.Helper()
	home := t.TempDir()
	cmd := exec.Command(program, "demo")
	cmd.Dir, cmd.Env = home, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "npm_config_registry=" + strings.TrimSpace(shell(t, home, "npm config get registry"))}
	for _, name := range []string{"HTTPS_PROXY", "NO_PROXY", "NODE_EXTRA_CA_CERTS"} {
		cmd.Env = append(cmd.Env, name+"="+os.Getenv(name))
	}
	if os.Geteuid() == 0 {
		expect.NoError(t, errors.Join(os.Chmod(filepath.Dir(home), 0o755), os.Chown(home, nobody, nobody)))
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	demo := start(t, cmd).wait(0)
	expect.Contains(t, demo.stderr.String()+demo.stdout.String(), "Installing codex", "2 findings")
}

func TestDistArchives(t *testing.T) {
	first, second, dir := clone(t), clone(t), t.TempDir()
	shell(t, first, "make dist")
	shell(t, second, "umask 077; chmod -R go= .; make dist", "TZ=Asia/Tokyo", "GOCACHE="+t.TempDir())
	const sums = "cat dist/SHA256SUMS"
	expect.Equal(t, "from another folder and cache, with another umask and time zone", shell(t, second, sums), shell(t, first, sums))
	shell(t, first+"/dist", `sha256sum -c SHA256SUMS; for a in amd64 arm64; do mkdir "$TO/$a"; tar -xzf ./*-$a.tar.gz -C "$TO/$a" --strip-components 1; done`, "TO="+dir)
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		program, err := elf.Open(filepath.Join(dir, arch, "minion"))
		expect.NoError(t, err)
		expect.Equal(t, "the machine, and whether it is static", []any{program.Machine, program.Section(".interp") == nil}, []any{machine, true})
		expect.NoError(t, program.Close())
	}
	dir = filepath.Join(dir, runtime.GOARCH)
	expect.Contains(t, shell(t, dir, `./minion version; bash -n completions/minion; cat completions/_minion completions/minion.fish man/minion-jobs-list.1 packaging/systemd/minion.service`),
		"minion "+strings.TrimSpace(shell(t, first, "git describe --tags --always --abbrev=12")), "#compdef minion", "complete -c minion", "--limit", "ExecStart=/usr/local/bin/minion serve")
	expectDemo(t, filepath.Join(dir, "minion"))
}

func TestDistGoInstall(t *testing.T) {
	source, bin := clone(t), t.TempDir()
	shell(t, source, "go install ./cmd/minion", "GOBIN="+bin)
	expect.NoError(t, os.RemoveAll(source))
	expectDemo(t, filepath.Join(bin, "minion"))
}
