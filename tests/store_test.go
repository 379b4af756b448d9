//go:build linux

package tests

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
)

func TestPublishSendsAnUnconfirmedResultAgain(t *testing.T) {
	w := newWorld(t)
	w.configure("", "publication_grace_seconds = 1")
	w.Hub.Inject(hub.Fault{Match: postReview, Times: 2, Status: http.StatusBadGateway})
	w.ask()
	w.ask()
	w.once()
	w.expectJobs("unconfirmed/write_unconfirmed", "unconfirmed/write_unconfirmed")

	expect.Contains(t, w.run("jobs", "publish", "1").stdout.String(), "its next pass")
	w.start("serve").awaitLog("job=1 state=published")
	w.tally(2, 1, 0)
	expect.Contains(t, w.start("jobs", "publish", "1").wait(1).stderr.String(), "cannot be published: it is published")

	source := w.Hub.Posts(w.Pull, w.Writer, hub.Comment)[1]
	key := sha256.Sum256(fmt.Appendf(nil, "1001/comment/%d/review", source.ID))
	w.Hub.Add(hub.Post{Kind: hub.Review, Thread: w.Pull, Author: w.Bot, Body: fmt.Sprintf("<!-- minion:v1 %x result -->\nIt came late.", key[:12])})
	expect.Contains(t, w.run("jobs", "publish", "2").stdout.String(), "is published")
	w.tally(2, 2, 0)
}

func TestRestoreHoldsOpenJobsAndRepeatsNothing(t *testing.T) {
	w := newWorld(t)
	w.configure("", "max_concurrent_jobs = 1")
	backup := filepath.Join(w.Dir, "backup")
	expect.Contains(t, w.start("store", "backup", backup).wait(2).stderr.String(), "there is no store")
	held := w.holdModel()
	w.ask()
	w.ask()
	service := w.start("serve")
	await(t, held.arrived, "the first call")
	service.awaitLog("msg=acknowledged job=1")
	service.awaitLog("msg=acknowledged job=2")

	w.run("store", "backup", backup)
	expect.Contains(t, w.start("store", "backup", backup).wait(2).stderr.String(), "exists already")
	for _, args := range [][]string{{"store", "verify"}, {"store", "verify", backup}} {
		expect.Contains(t, w.run(args...).stdout.String(), "2 jobs (2 open), 1 call")
	}
	expect.Contains(t, w.start("store", "restore", backup).wait(1).stderr.String(), "stop it first")
	service.terminate()
	service.awaitLog("finishing the running jobs")
	held.release()
	service.wait(0)
	w.tally(1, 1, 0)
	waited := w.jobs()[slices.IndexFunc(w.jobs(), func(j engine.Job) bool { return j.State == "queued" })].ID

	restored := decode[engine.Restoration](t, w.run("store", "restore", backup, "--json").stdout.String())
	expect.Equal(t, "held", restored.Held, 2)
	w.expectJobs("held", "held")
	w.once()
	w.tally(1, 1, 0)
	expect.Equal(t, "the job that is not answered", w.job(waited).State, "held")
	w.run("jobs", "approve", waited)
	w.once()
	w.tally(2, 2, 0)

	w.run("store", "restore", backup)
	w.once()
	w.expectJobs("published/already_posted", "published/already_posted")
	w.tally(2, 2, 0)
}

// stopsBeforeAnyEffect has a command come in once the store has been spoilt.
func (w *world) stopsBeforeAnyEffect(cause string, spoil func(*process) (mend func())) {
	w.t.Helper()
	w.Hub.Say(w.Issue, w.Writer, "@minion-bot audit")
	service := w.start("serve")
	service.awaitLog("state=published")
	mend := spoil(service)
	asked := w.ask()

	expect.Contains(w.t, service.wait(1).stderr.String(), "the store cannot be written", cause)
	expect.Equal(w.t, "reactions", w.reactions(asked), 0)
	w.tally(1, 0, 0)

	mend()
	w.once()
	w.expectJobs("published", "published")
	w.tally(2, 1, 0)
	w.run("store", "verify")
}

// smallDisk returns a folder on a file system of one MiB. A process in a
// namespace of its own holds it, so this needs no privilege.
func smallDisk(t *testing.T) string {
	t.Helper()
	cmd := exec.Command("unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=1m tmpfs "$0" && echo mounted && exec cat`, t.TempDir())
	_, err := cmd.StdinPipe()
	expect.NoError(t, err)
	holder := start(t, cmd)
	holder.awaitOutput(&holder.stdout, "mounted")
	return fmt.Sprintf("/proc/%d/root%s", cmd.Process.Pid, cmd.Args[len(cmd.Args)-1])
}

func TestFullDiskStopsTheServiceBeforeAnyEffect(t *testing.T) {
	w := newWorld(t)
	w.once()
	disk, store := smallDisk(t), filepath.Join(w.Dir, "var", "store")
	expect.NoError(t, errors.Join(os.CopyFS(disk+"/store", os.DirFS(store)), os.RemoveAll(store), os.Symlink(disk+"/store", store)))

	w.stopsBeforeAnyEffect("no space left", func(*process) func() {
		expect.Error(t, os.WriteFile(disk+"/filler", make([]byte, 2<<20), 0o600), "no space left")
		return func() {
			expect.Contains(t, w.start("once").wait(1).stderr.String(), "no space left")
			expect.NoError(t, os.Remove(disk+"/filler"))
		}
	})
}
