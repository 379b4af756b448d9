package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os/user"
	"path/filepath"
	"regexp"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/internal/text"
)

// Author is that of a local run's commits.
const Author = "minion <minion@localhost>"

var unfitInName = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// NewRequest is the user's, for a repository that is shown in a view.
func NewRequest(repo *source.Local, view, command, notes string, thread request.Thread) request.Request {
	r := request.Request{
		Repository: request.Repository{
			ID: number(sha256.Sum256([]byte(repo.GitDir))), Name: "local/" + text.Clip(unfitInName.ReplaceAllString(filepath.Base(repo.Root), "-"), 100), Private: true, CloneURL: view,
		},
		Source:     request.Source{Kind: request.CommandLine, ID: number(sha256.Sum256([]byte(rand.Text()))), At: time.Now().UTC()},
		Permission: request.Admin, Command: command, Notes: notes, Thread: thread, Requester: request.Account{Login: "local"},
	}
	if self, err := user.Current(); err == nil {
		r.Requester.Login = text.Line(self.Username, 100)
	}
	return r
}

// number is above GitHub's IDs, and small enough for JavaScript.
func number(sum [sha256.Size]byte) int64 { return int64(binary.BigEndian.Uint64(sum[:])>>12 | 1<<52) }

// A Choice says what of a repository a run is about.
type Choice struct {
	Base        string
	Uncommitted bool
}

// Pin fills a view, and returns the commits to work on. known is the last of them that the repository has.
func (c Choice) Pin(ctx context.Context, repo *source.Local, view string, action request.Action) (t request.Thread, known string, err error) {
	known, base := repo.Commit(ctx, "HEAD"), ""
	if known == "" {
		return t, "", fmt.Errorf("%s has no commit yet; make one", repo.Root)
	} else if c.Base != "" {
		if base = repo.Commit(ctx, c.Base); base == "" {
			return t, "", fmt.Errorf("--base: %q is no commit of %s; name a branch, a tag or a commit", c.Base, repo.Root)
		}
	}
	t = request.Thread{Kind: request.PullRequest, Head: known}
	if err = repo.View(ctx, view); err == nil && c.Uncommitted {
		t.Head, err = repo.Snapshot(ctx, view, known)
	}
	switch {
	case err != nil:
		return t, "", err
	case !action.Fits(request.PullRequest) && base != "" && c.Uncommitted:
		return t, "", fmt.Errorf("%s starts from --base or from the --uncommitted changes; leave one out", action)
	case !action.Fits(request.PullRequest) && base != "":
		return request.Thread{Kind: request.Issue, Head: base, Base: base}, base, nil
	case !action.Fits(request.PullRequest), action.Fits(request.Issue) && base == "" && t.Head == known:
		t.Kind, t.Base = request.Issue, t.Head
		return t, known, nil
	case base != "":
		t.Base = repo.MergeBase(ctx, base, known)
	case c.Uncommitted:
		t.Base = known
	default:
		t.Base = repo.UsualBase(ctx, known)
	}
	switch t.Base {
	case "":
		return t, "", errors.New("HEAD has no earlier commit in common with a base; pass another --base, or --uncommitted")
	case t.Head:
		return t, "", errors.New("there is no change to look at; pass --base REF for commits, or --uncommitted for changes in the work tree")
	}
	return t, known, nil
}

// Sequel is the job that goes on with an earlier one's conversation, on its source and with its change.
func Sequel(before job.Job, id string, r request.Request, limits job.Limits) job.Spec {
	view := r.Repository.CloneURL
	r.Repository = before.Request.Repository
	r.Repository.CloneURL = view
	where := job.Local{Follows: id}
	if before.Local != nil {
		where.Candidate = before.Local.Candidate
	}
	if before.Result != nil {
		where.Candidate = cmp.Or(before.Result.Patch, where.Candidate)
	}
	return job.Spec{Request: r, Action: request.Reply, Main: before.Main, Skills: before.Skills, Servers: before.Servers, Limits: limits, Local: &where}
}
