//go:build linux && nix

package tests

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
	"github.com/minion-appliance/minion/internal/tools"
)

// A nix is Debian's Nix with a store of its own, and a test double for nixpkgs.
type nix struct {
	t                 *testing.T
	dir, double, tree string
	bubblewrap        string
}

// capture runs a program of the host that must succeed.
func capture(t *testing.T, program string, args ...string) string {
	t.Helper()
	var said strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stderr = &said
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &said)
	}
	return strings.TrimSpace(string(out))
}

func newNix(t *testing.T) *nix {
	t.Helper()
	n := &nix{t: t, dir: t.TempDir()}
	t.Cleanup(func() { capture(t, "chmod", "-R", "u+w", n.dir) })
	n.double, n.tree = filepath.Join(n.dir, "nixpkgs"), filepath.Join(n.dir, "tree")
	var err error
	n.bubblewrap, err = tools.Bubblewrap("")
	expect.NoError(t, err)

	// The flake is the work tree as it would be committed.
	capture(t, "sh", "-ec", `mkdir "$1" "$2"; cd ..; git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$1"
		cd "$1"; git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm flake`, "sh", n.tree, filepath.Join(n.dir, "nix"))

	codex, claude := clis[modelapi.Codex], clis[modelapi.Claude]
	host, err := json.Marshal(struct {
		Go         string   `json:"go"`
		Node       string   `json:"node"`
		Ripgrep    string   `json:"ripgrep"`
		Bubblewrap string   `json:"bubblewrap"`
		Codex      string   `json:"codex"`
		Claude     string   `json:"claude"`
		Libraries  []string `json:"libraries"`
		GOCACHE    string
		GOMODCACHE string
	}{
		capture(t, "go", "env", "GOROOT") + "/bin/go", capture(t, "node", "-p", "process.execPath"), codex.Root + "/codex-path/rg", n.bubblewrap, codex.Path, claude.Path,
		append(strings.Fields(capture(t, "sh", "-c", "ls -d /lib /lib64 /usr/lib 2>/dev/null || true")), codex.Root, claude.Root),
		capture(t, "go", "env", "GOCACHE"), capture(t, "go", "env", "GOMODCACHE"),
	})
	expect.NoError(t, err)
	expect.NoError(t, os.CopyFS(n.double, os.DirFS("testdata/nixpkgs")))
	expect.NoError(t, os.WriteFile(filepath.Join(n.double, "host.json"), host, 0o644))
	expect.NoError(t, os.WriteFile(filepath.Join(n.dir, "registry.json"), []byte(`{"version":2,"flakes":[]}`), 0o644))
	return n
}

// command runs a program as an ordinary user, on a host that has /nix. Nix's own
// --store would use chroot, below which no sandbox can start. Unless it is online
// it has no network, so nothing can be downloaded.
func (n *nix) command(online bool, args ...string) *exec.Cmd {
	jail := []string{"--unshare-user", "--uid", "1000", "--die-with-parent", "--bind", filepath.Join(n.dir, "nix"), "/nix"}
	if !online {
		jail = append(jail, "--unshare-net")
	}
	top, err := filepath.Glob("/*")
	expect.NoError(n.t, err)
	for _, path := range slices.DeleteFunc(top, func(path string) bool { return path == "/nix" }) {
		jail = append(jail, "--dev-bind-try", path, path)
	}
	cmd := exec.Command(n.bubblewrap, append(jail, args...)...)
	cmd.Dir = n.dir
	cmd.Env = []string{
		"PATH=/usr/bin:/bin", "HOME=" + n.dir, "NIX_REMOTE=local",
		"NIX_CONFIG=experimental-features = nix-command flakes\nsubstituters =\nbuild-users-group =\nsandbox = false\nflake-registry = " + n.dir + "/registry.json",
	}
	return cmd
}

// try has no time limit, since a cold build takes minutes.
func (n *nix) try(online bool, args ...string) (stdout, stderr string, err error) {
	var said strings.Builder
	cmd := n.command(online, args...)
	cmd.Stderr = &said
	out, err := cmd.Output()
	return strings.TrimSpace(string(out)), said.String(), err
}

func (n *nix) must(online bool, args ...string) string {
	n.t.Helper()
	out, said, err := n.try(online, args...)
	if err != nil {
		n.t.Fatalf("%s: %v\n%s\n%s", strings.Join(args, " "), err, out, said)
	}
	return out
}

func (n *nix) flake(verb, what string, more ...string) []string {
	return append([]string{"nix", verb, "--offline", "--no-write-lock-file", "--override-input", "nixpkgs", "path:" + n.double, what}, more...)
}

func (n *nix) build(what string, more ...string) string {
	n.t.Helper()
	return decode[[]struct{ Outputs struct{ Out string } }](n.t, n.must(false, n.flake("build", what, append(more, "--no-link", "--json")...)...))[0].Outputs.Out
}

func TestNixFlake(t *testing.T) {
	n := newNix(t)
	here := "path:" + n.tree
	step := func(name string, body func(*testing.T, *nix)) {
		t.Run(name, func(t *testing.T) {
			own := *n
			own.t = t
			body(t, &own)
		})
	}
	// A wrong vendorHash fails here, and Nix prints the right one.
	expect.Contains(t, n.must(false, n.build(here+"#engine")+"/bin/minion", "version"), "minion 0-dirty")

	step("the lock fits the flake", func(t *testing.T, n *nix) {
		metadata := func(dir string) error {
			_, _, err := n.try(false, "nix", "flake", "metadata", "--offline", "--no-update-lock-file", "path:"+dir)
			return err
		}
		expect.NoError(t, metadata(n.tree))
		moved := t.TempDir()
		capture(t, "sh", "-ec", `cp "$1/flake.lock" "$2"; sed s/nixos-unstable/nixos-26.05/ "$1/flake.nix" >"$2/flake.nix"`, "sh", n.tree, moved)
		expect.Equal(t, "another branch is refused", metadata(moved) != nil, true)
	})

	step("the demo runs from a Git URL, with no network", func(t *testing.T, n *nix) {
		url := "git+file://" + n.tree
		for _, p := range modelapi.Providers {
			expect.Contains(t, n.must(false, n.flake("run", url, "--", "demo", "--provider", string(p))...), "Review by minion-bot")
		}
	})

	step("the free variant has no Claude, and fetches none", func(t *testing.T, n *nix) {
		closure := func(name string) string {
			return n.must(false, "nix-store", "--query", "--requisites", n.build(here+name))
		}
		expect.Contains(t, closure("#minion"), "-claude\n", "-codex\n")
		expect.Lacks(t, closure("#minion-free"), "claude")
		_, said, _ := n.try(false, n.flake("run", here+"#minion-free", "--", "demo", "--provider", "claude")...)
		expect.Contains(t, said, "has no claude CLI, and downloads nothing")
	})

	step("nix run makes one pass, in a sandbox that sees only the closure", func(t *testing.T, n *nix) {
		w := newWorld(t)
		w.reconfigure(fmt.Sprintf("command = %q\n", clis[modelapi.Codex].Path), "")
		w.play(model.Script{Run: []string{"ls /nix/store /usr; env node -p 6*7; command -v perl hello || echo neither"}})
		w.ask()
		n.must(true, n.flake("run", here, "--", "--config", w.Config)...)
		w.tally(1, 1, 0)
		seen := strings.Join(w.outputs(), "\n")
		expect.Contains(t, seen, "-minion-programs", "-git", "42", "neither")
		expect.Lacks(t, seen, "minion-source", "minion-engine", "go-modules", ".drv", "share", "local")
	})

	step("a fix with setup and a check needs nothing of the host", func(t *testing.T, n *nix) {
		w := newWorld(t)
		w.configure("[[repositories]]", `setup.command = ["sh", "-c", "echo fetched >$XDG_CACHE_HOME/dependency"]
			checks = [{ id = "uses", command = ["sh", "-c", "grep fetched $XDG_CACHE_HOME/dependency"] }]`)
		w.play(edit)
		w.Hub.Say(w.Issue, w.Writer, "@minion-bot fix")
		n.must(true, n.flake("run", here, "--", "once", "--config", w.Config)...)
		w.expectJobs("published")
	})

	step("extra packages join the closure", func(t *testing.T, n *nix) {
		extended := n.must(false, "nix-build", "--no-out-link", "--expr", fmt.Sprintf(`let
			nixpkgs = { outPath = %s; lib = import %[1]s/lib.nix; };
			pkgs = import nixpkgs { system = builtins.currentSystem; config = { }; };
			outputs = import %s/nix/outputs.nix { inherit nixpkgs; self = { }; system = builtins.currentSystem; };
		in outputs.packages.minion-free.override { extraPackages = [ pkgs.hello ]; }`, n.double, n.tree))
		w := newWorld(t)
		w.play(model.Script{Run: []string{"hello"}})
		w.ask()
		n.must(true, extended+"/bin/minion", "once", "--config", w.Config)
		expect.Contains(t, strings.Join(w.outputs(), "\n"), "Hello, world")
	})

	step("the template builds a policy, and a failing case fails the build", func(t *testing.T, n *nix) {
		project := filepath.Join(t.TempDir(), "policy")
		n.must(false, "nix", "flake", "new", "--offline", project, "--template", here+"#policy")
		build := []string{"nix", "build", "--offline", "--no-write-lock-file", "--out-link", n.dir + "/result", "path:" + project,
			"--override-input", "minion", here, "--override-input", "minion/nixpkgs", "path:" + n.double}
		n.must(false, build...)
		expect.Contains(t, n.must(false, plainBinary, "policy", "check", n.dir+"/result/no-drafts.wasm"), "admit_request")
		capture(t, "sed", "-i", "s/it is a draft/another reason/", project+"/cases.toml")
		_, said, _ := n.try(false, build...)
		expect.Contains(t, said, "a draft is blocked", "failed with exit code")
	})

	step("the packages evaluate for aarch64", func(t *testing.T, n *nix) {
		expect.Equal(t, "system", n.must(false, n.flake("eval", here+"#packages.aarch64-linux.default.system", "--raw")...), "aarch64-linux")
	})
}

func TestNixUnitsAreShippedValidAndHardened(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	files := decode[map[string]string](t, capture(t, "nix-instantiate", "--store", "dummy://", "--eval", "--strict", "--json", "../nix/unit-files.nix"))
	expect.Equal(t, "units", len(files), 5)
	for name, content := range files {
		shipped, err := os.ReadFile("../packaging/systemd/" + name)
		expect.NoError(t, err)
		expect.Equal(t, name+", which `make units` writes,", string(shipped), content)
		if name == "provisioned.conf" {
			name = "minion-worker.service.d/" + name
			expect.NoError(t, os.Mkdir(filepath.Join(dir, filepath.Dir(name)), 0o755))
		}
		// The programs must exist.
		content = strings.NewReplacer("/usr/local/bin/minion", plainBinary, "/bin/kill", plainBinary).Replace(content)
		expect.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	for _, unit := range []string{"minion", "minion-once", "minion-worker", "minion-provision"} {
		file := filepath.Join(dir, unit+".service")
		capture(t, "systemd-analyze", "verify", "--recursive-errors=no", file)
		if unit != "minion-provision" { // it mounts a disk and sets the firewall, as root
			report := capture(t, "systemd-analyze", "security", "--offline=true", "--threshold=35", file)
			t.Log(report[strings.LastIndex(report, "\n")+1:])
		}
	}
}
