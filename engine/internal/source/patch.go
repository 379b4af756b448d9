package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"regexp"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/text"
)

// Validate refuses files that a fix may not have. They come from a sandbox, so
// nothing about them is taken on trust.
func (c *Change) Validate(files []job.File, terms job.FixTerms) error {
	total, changed := 0, map[string]job.File{}
	for _, f := range files {
		name := string(f.Path)
		if _, repeated := changed[name]; repeated {
			return refuse("names a path twice")
		}
		if err := c.checkFile(name, f, terms); err != nil {
			return err
		}
		total, changed[name] = total+len(f.Data), f
	}
	if len(files) > terms.MaxFiles || total > terms.MaxBytes {
		return TooLarge(terms)
	}
	return c.checkLayout(changed)
}

// After returns the change with the paths that a valid patch leaves, to validate the next commit against.
func (c *Change) After(patch *job.Patch) *Change {
	after, sizes := *c, maps.Clone(c.sizes)
	maps.DeleteFunc(sizes, func(name string, _ int64) bool { return c.folders[name] })
	for _, f := range patch.Net() {
		if sizes[string(f.Path)] = int64(len(f.Data)); f.Mode == "" {
			delete(sizes, string(f.Path))
		}
	}
	after.sizes, after.folders = maps.Clone(sizes), map[string]bool{}
	for name := range sizes {
		for dir := path.Dir(name); dir != "." && !after.folders[dir]; dir = path.Dir(dir) {
			after.sizes[dir], after.folders[dir] = 0, true
		}
	}
	return &after
}

func refuse(format string, args ...any) error {
	return job.Refuse(job.BadChange, "it "+format, args...)
}

// TooLarge is the refusal of a fix that is over its limits.
func TooLarge(terms job.FixTerms) error {
	return refuse("has over %d files (max_fix_files) or %d bytes (max_fix_bytes)", terms.MaxFiles, terms.MaxBytes)
}

// gitName matches what some file system would take for .git.
var gitName = regexp.MustCompile(`(?i)^(\.git|git~1)[. ]*(:.*)?$`)

// The refusals name no path: they are posted, and a path is the model's text.
func (c *Change) checkFile(name string, f job.File, terms job.FixTerms) error {
	for _, mode := range []string{f.Mode, f.OldMode} {
		if c.special[name] || (mode != "" && mode != git.Regular && mode != git.Executable) {
			return refuse("adds, changes or removes a link, a submodule or a nested repository")
		}
	}
	for written := range strings.SplitSeq(name, "/") {
		switch part := visible(written); {
		case gitName.MatchString(part):
			return refuse("has a path that is a spelling of .git")
		case part == "" || part == "." || part == ".." || len(written) > 255 || len(name) > 3000 || strings.ContainsAny(name, "\\\x00"):
			return refuse("has a path that cannot be checked out everywhere")
		}
	}
	if !terms.AllowWorkflows && strings.HasPrefix(folded(visible(name))+"/", ".github/workflows/") {
		return refuse("touches .github/workflows (allow_workflow_changes)")
	}
	// Git would delete a folder with all that is in it, none of which was checked.
	if _, existed := c.sizes[name]; f.Mode == "" && (!existed || c.folders[name]) {
		return refuse("removes a path that is not a file")
	}
	return nil
}

// visible leaves out invisible characters, of which HFS+ ignores several.
func visible(name string) string {
	return strings.Map(func(r rune) rune {
		if text.Invisible(r) {
			return -1
		}
		return r
	}, name)
}

func folded(name string) string { return cases.Fold().String(norm.NFC.String(name)) }

// checkLayout looks at the tree as the change leaves it. Collisions that the
// repository had before are not the change's.
func (c *Change) checkLayout(changed map[string]job.File) error {
	type entry struct {
		name   string
		folder bool
	}
	isOld := func(e entry) bool {
		_, existed := c.sizes[e.name]
		return existed && c.folders[e.name] == e.folder
	}
	layout, collides := map[string]entry{}, false
	place := func(name string) {
		for e := (entry{name, false}); e.name != "."; e = (entry{path.Dir(e.name), true}) {
			key := folded(e.name)
			other, taken := layout[key]
			if taken && other == e {
				break
			}
			collides = collides || (taken && (!isOld(e) || !isOld(other)))
			layout[key] = e
		}
	}
	for name := range c.sizes {
		if _, touched := changed[name]; !touched && !c.folders[name] {
			place(name)
		}
	}
	for name, f := range changed {
		if f.Mode != "" {
			place(name)
		}
	}
	if collides {
		return refuse("has paths that collide, in letter case or as a file and a folder")
	}
	return nil
}

// A Staged commit is ready to be pushed.
type Staged struct {
	Commit string
	repo   git.Repo
	pinned string
}

// Stage makes a patch's commit in a new folder within the mirrors'. If the
// patch names its commit, it must be the same. The caller must close it.
func (c *Change) Stage(ctx context.Context, patch job.Patch) (*Staged, error) {
	dir, err := os.MkdirTemp(c.mirror.GitDir, "staged-")
	if err != nil {
		return nil, err
	}
	s := &Staged{repo: git.Repo{GitDir: dir}, pinned: c.Head}
	if _, s.Commit, err = c.overlay(ctx, dir, &patch); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Diff returns what its commits change, cut to about limit bytes.
func (s *Staged) Diff(ctx context.Context, limit int) (diff string, err error) {
	err = s.repo.Read(ctx, func(output io.Reader) error {
		data, err := io.ReadAll(io.LimitReader(output, int64(limit)+1))
		diff = text.Clip(strings.ToValidUTF8(string(data), "\uFFFD"), limit)
		return err
	}, "diff", "--no-ext-diff", "--no-textconv", "--find-renames", s.pinned, s.Commit)
	return diff, err
}

// Close removes the commit's folder.
func (s *Staged) Close() { _ = os.RemoveAll(s.repo.GitDir) } // what stays is small

// Why a push certainly did not happen.
var (
	ErrPushRefused = errors.New("the push was refused")
	ErrPushUnsent  = errors.New("the push was not sent")
)

var unsent = regexp.MustCompile(`Authentication failed|could not read Username|unable to access`)

// Push creates a branch at the commit. It never moves one.
func (s *Staged) Push(ctx context.Context, url, token, branch string) error {
	repo, ref := s.repo, "refs/heads/"+branch
	repo.Settings = []git.Setting{credential(url, token)}
	said, err := repo.Run(ctx, "push", "--porcelain", "--no-verify", "--force-with-lease="+ref+":", url, s.Commit+":"+ref)
	failure, ok := errors.AsType[*git.Error](err)
	switch {
	case !ok:
		return err
	case strings.Contains(said, "rejected]"):
		return fmt.Errorf("%w: %s", ErrPushRefused, text.Line(said, 1000))
	case unsent.MatchString(failure.Said) && !strings.Contains(failure.Said, "RPC failed"):
		return fmt.Errorf("%w: %w", ErrPushUnsent, err)
	}
	return err
}
