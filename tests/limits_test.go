//go:build linux

package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
	"github.com/minion-appliance/minion/internal/tools"
)

// memoryCapKiB is less than the inputs that could be read whole, so a limit that is checked too late is a crash.
const memoryCapKiB = 512 << 10

// startCapped runs a verb in which the kernel refuses minion, and each Git of its,
// more than memoryCapKiB. The limit is the soft one, so a sandbox sets its own.
// The race detector is left out, since its shadow memory would count.
func (w *world) startCapped(verb string, wrapper ...string) *process {
	w.t.Helper()
	cmd := w.command(verb)
	cmd.Env = append(cmd.Env, "GOMAXPROCS=2") // each thread's stack counts too
	cmd.Path = "/bin/sh"
	cmd.Args = slices.Concat([]string{"sh", "-c", fmt.Sprintf(`ulimit -S -d %d && exec "$@"`, memoryCapKiB), "sh"}, wrapper, []string{plainBinary}, cmd.Args[1:])
	return start(w.t, cmd)
}

// repeated makes a commit on parent that holds one file 2^doublings times, in a few small objects.
func (w *world) repeated(parent, content string, doublings int) string {
	w.t.Helper()
	repo := w.Repository.Git
	repo.Settings = []git.Setting{{Key: "user.name", Value: "writer"}, {Key: "user.email", Value: "writer@example.com"}}
	feed := func(input string, args ...string) string {
		out, err := repo.Feed(w.t.Context(), strings.NewReader(input), args...)
		expect.NoError(w.t, err)
		return out
	}
	entry := "100644 blob " + feed(content, "hash-object", "-w", "--stdin")
	for range doublings {
		entry = "040000 tree " + feed(entry+"\ta\n"+entry+"\tb\n", "mktree")
	}
	return feed("", "commit-tree", "-p", parent, "-m", "Many", strings.TrimPrefix(entry, "040000 tree "))
}

func TestDefaultLimitsHoldUnderAMemoryCap(t *testing.T) {
	w := newWorld(t)
	w.goPolicies = true // the verbs that only read need no race detector either
	// No CLI prints without end, so this one goes on with the checkout's script.
	cli, wrapper := clis[modelapi.Codex], filepath.Join(t.TempDir(), "floods")
	expect.NoError(t, os.WriteFile(wrapper, fmt.Appendf(nil, "#!/bin/sh\ntest -e /checkout/flood || exec %s \"$@\"\n%[1]s \"$@\" >/dev/null\nexec sh /checkout/flood\n", cli.Path), 0o755))
	w.reconfigure(cli.Path, wrapper)
	w.configure("[sandbox]", fmt.Sprintf("read_only_paths = [%q]", cli.Root))
	service := w.startCapped("serve")
	service.awaitLog("serving")

	jobs := 0
	// expectEnd wants words in the job's state, reason and cause.
	expectEnd := func(thread *hub.Thread, command string, calls int, words ...string) {
		t.Helper()
		before := w.calls()
		w.Hub.Say(thread, w.Writer, "@minion-bot "+command)
		jobs++
		service.awaitLog(fmt.Sprintf("acknowledged job=%d ", jobs))
		w.run("jobs", "tail", fmt.Sprint(jobs))
		j := w.job(fmt.Sprint(jobs))
		expect.Contains(t, j.State+"/"+j.Reason+": "+j.Cause, words...)
		expect.Equal(t, "calls", w.calls()-before, calls)
	}
	head, mebibyte := w.Pull.Head, strings.Repeat(strings.Repeat("x", 1023)+"\n", 1024)
	moveTo := func(commit string) {
		w.git(w.Repository, "update-ref", hub.PullRef(w.Pull.Number), commit)
		w.Hub.Change(func() { w.Pull.Head = commit })
	}

	moveTo(w.repeated(head, "", 40))
	expectEnd(w.Pull, "review", 0, "refused/source_too_large", "over 200000 files")
	moveTo(w.repeated(head, mebibyte+"x", 11))
	expectEnd(w.Pull, "review", 0, "refused/source_too_large", "over 2048 MiB")
	moveTo(head)
	w.Hub.Change(func() { w.Repository.SizeKiB = 4<<20 + 1 })
	expectEnd(w.Pull, "review", 0, "refused/source_too_large", "history is over 4096 MiB")
	w.Hub.Change(func() { w.Repository.SizeKiB = 1 })

	w.play(model.Script{Say: strings.Repeat("[a](", 750_000)})
	expectEnd(w.Pull, "review", 1, "published")

	for _, flood := range []string{"head -c 1G /dev/zero", "yes $(seq -s '' 400) | head -c 1G"} {
		w.play(model.Script{})
		w.push(head, git.Text("flood", flood))
		expectEnd(w.Pull, "review", 1, "failed/sandbox_limit", "4 MiB in a line or 64 MiB in all")
	}

	for change, limit := range map[string]string{
		"touch $(seq 101)":               "over 100 files (max_fix_files)",
		"head -c 1048577 /dev/zero >new": "1048576 bytes (max_fix_bytes)",
		"truncate -s 9G README.md new; for i in $(seq 90); do truncate -s 9G $i; done": "over 16 MiB",
	} {
		w.play(model.Script{Run: []string{change}})
		expectEnd(w.Issue, "fix", 1, "failed/change_refused", limit)
	}
	// What is no part of the change does not count.
	w.commitToMain(git.Text(".gitignore", "*.out\n"), git.Text("as it was", strings.Repeat(mebibyte, 65)))
	w.play(model.Script{Run: []string{"truncate -s 9G build.out; yes | head -c 1048576 >new"}})
	expectEnd(w.Issue, "fix", 1, "published")

	// The diff that deletes this base is over 1 GiB.
	base := w.repeated(head, mebibyte, 10)
	w.git(w.Repository, "update-ref", "refs/heads/large", base)
	w.Hub.Change(func() { w.Pull.Base, w.Pull.BaseBranch = base, "large" })
	w.push(base, git.File{Path: "a"}, git.File{Path: "b"}, git.File{Path: "lib", Mode: git.Submodule, Data: []byte(head)})
	w.play(model.Script{Run: []string{"echo limits=$(ulimit -d),$(ulimit -u),$(ulimit -f)."}})
	expectEnd(w.Pull, "review", 1, "published")
	requests := w.modelRequests()
	expect.Contains(t, strings.Join(requests[len(requests)-1].Said, ""), "The diff is too large to include", "1025 files", `D "b/a/`, "1 submodule, which", "Git LFS")
	expect.Contains(t, w.outputs()[0], fmt.Sprintf("limits=%d,1024,%d.", 4<<20, 10<<20))
}

func TestAuditLimitsHoldUnderAMemoryCap(t *testing.T) {
	w := auditWorld(t, modelapi.Codex)
	w.play(model.Script{Run: []string{writeReport + "truncate -s 9G REPORT.md eighth.md; echo x >ninth.md"}})
	w.startCapped("once").wait(0)
	w.expectJobs("failed/invalid_report")
	expect.Contains(t, w.job("1").Cause, "REPORT.md is over 5 MiB")
	kept, err := os.ReadDir(w.keptReports()[0])
	expect.NoError(t, err)
	expect.Equal(t, "files kept, of the seven", len(kept), 6)
}

func TestNoJobStartsOnADiskWithUnderAGibibyteFree(t *testing.T) {
	w := newWorld(t)
	bubblewrap, err := tools.Bubblewrap("")
	expect.NoError(t, err)
	w.ask()
	// Only this service sees the small disk.
	service := w.startCapped("serve", bubblewrap, "--die-with-parent", "--dev-bind", "/", "/", "--size", fmt.Sprint(1023<<20), "--tmpfs", filepath.Join(w.Dir, "var"))
	service.awaitLog("jobs need 1024; make room")
	service.awaitLog("deferred job=1")
	w.tally(0, 0, 0)
}
