package local

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/gofrs/flock"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/engine/internal/tasklist"
	"github.com/minion-appliance/minion/internal/disk"
	"github.com/minion-appliance/minion/internal/git"
)

// A Checklist is a file of the work tree whose items are delivered to a branch.
// The branch is the state: an item is done once its copy of the file has it ticked.
type Checklist struct {
	Branch string
	repo   *source.Local
	path   string // within the repository
	// reviewed is a file with the tip that last passed its final review.
	reviewed string
	lock     *flock.Flock
}

const maxChecklistBytes = 256 << 10

// OpenChecklist takes a file for this process alone.
func OpenChecklist(ctx context.Context, repo *source.Local, file string) (*Checklist, error) {
	whole, err := filepath.Abs(file)
	if err == nil {
		whole, err = filepath.EvalSymlinks(whole)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; name a Markdown file with lines such as `- [ ] Add a test`", err)
	}
	within, err := filepath.Rel(repo.Root, whole)
	if err != nil || !filepath.IsLocal(within) {
		return nil, fmt.Errorf("%s is not in %s; move it there, so that its boxes can be ticked in commits", file, repo.Root)
	} else if repo.Ignores(ctx, within) {
		return nil, fmt.Errorf("%s is ignored by Git, so a merge of the loop's branch would overwrite it; commit it with `git add --force`", file)
	}
	name := regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(strings.TrimSuffix(within, filepath.Ext(within))), "-")
	c := &Checklist{Branch: strings.TrimSuffix("minion/loop-"+strings.Trim(name, "-"), "-"), repo: repo, path: filepath.ToSlash(within)}
	runs, err := root()
	c.reviewed = filepath.Join(runs, "loops", fmt.Sprintf("%x", sha256.Sum256([]byte(repo.GitDir+"\x00"+c.Branch))))
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(c.reviewed), 0o700)); err != nil {
		return nil, err
	}
	c.lock = flock.New(c.reviewed+".lock", flock.SetPermissions(0o600))
	if taken, err := c.lock.TryLock(); !taken {
		return nil, cmp.Or(err, fmt.Errorf("another loop is delivering to %s; stop it first", c.Branch))
	}
	return c, nil
}

// Close frees the file.
func (c *Checklist) Close() error { return c.lock.Close() }

// A Round is the next job of a loop.
type Round struct {
	Thread   request.Thread
	Local    job.Local
	Delivery job.Delivery
	// Open counts the items that are left, with this round's. It is 0 for the final review.
	Open int
}

// Next reads the file and the branch anew. It returns nil if there is nothing to do.
func (c *Checklist) Next(ctx context.Context) (*Round, error) {
	written, err := os.ReadFile(filepath.Join(c.repo.Root, c.path))
	switch {
	case errors.Is(err, fs.ErrNotExist): // an editor is saving it, or another branch lacks it
		return nil, nil
	case err != nil:
		return nil, err
	case len(written) > maxChecklistBytes || !utf8.Valid(written) || bytes.IndexByte(written, 0) >= 0:
		return nil, fmt.Errorf("%s must be UTF-8 text of at most %d KiB; save it as that", c.path, maxChecklistBytes>>10)
	}
	head, tip := c.repo.Commit(ctx, "HEAD"), c.repo.Commit(ctx, "refs/heads/"+c.Branch)
	start, fork := tip, c.repo.MergeBase(ctx, head, tip)
	if head == "" {
		return nil, fmt.Errorf("%s has no commit yet; make one", c.repo.Root)
	} else if taken, err := c.repo.IsCheckedOut(ctx, c.Branch); err != nil || taken {
		return nil, cmp.Or(err, fmt.Errorf("%s is checked out, and so cannot be moved; switch to another branch", c.Branch))
	} else if tip == "" || fork == tip { // it is new, or has been merged
		start, fork = head, head
	}
	committed := c.repo.Read(ctx, start, c.path)
	list := tasklist.Parse(written)
	if start != head {
		list = list.After(tasklist.Parse(committed))
	}
	open := list.Open()
	covers := func(commit string) bool {
		return tasklist.Parse(c.repo.Read(ctx, commit, c.path)).Covers(tasklist.Parse(committed))
	}
	if len(open) > 0 && start != head && covers(head) && !covers(fork) {
		return nil, fmt.Errorf("HEAD has the ticks of %s, but not its commits; if you have squashed or rebased them in, delete that branch, and otherwise merge it", c.Branch)
	}
	r := &Round{
		Thread: request.Thread{Kind: request.Issue, Title: c.path, Description: string(list.Bytes()), Head: start, Base: start},
		Local:  job.Local{GitDir: c.repo.GitDir, Known: start, Branch: c.Branch, From: tip}, Open: len(open),
	}
	if len(open) > 0 {
		tick := &job.File{Path: []byte(c.path), Mode: git.Regular, Data: list.Tick(open[0]).Bytes()}
		if committed != nil {
			tick.OldMode = git.Regular
		}
		r.Delivery.Tasks = []job.Task{{Text: list.Items[open[0]].Text, Tick: tick}}
	} else if reviewed, _ := os.ReadFile(c.reviewed); start == head || fork == "" || string(reviewed) == tip { // at first there is no such file
		return nil, nil
	} else {
		r.Delivery.Since = fork
	}
	return r, nil
}

// Reviewed notes that a tip has passed its final review.
func (c *Checklist) Reviewed(tip string) error { return disk.Replace(c.reviewed, []byte(tip)) }
