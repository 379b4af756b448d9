package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/text"
)

// A Local is a repository of the user's. Its work tree and index are only read,
// and no command that could run a program of its settings is ever run in it.
type Local struct {
	Root string // of the work tree
	// GitDir is the one that all of its work trees share.
	GitDir string
	own    git.Repo // with this work tree's HEAD and index
}

// offline keeps a partial clone from fetching what it lacks.
var offline = []git.Setting{{Key: "protocol.allow", Value: "never"}}

// OpenLocal finds the repository that a folder is in.
func OpenLocal(ctx context.Context, folder string) (*Local, error) {
	said, err := git.Repo{Personal: true}.Run(ctx, "-C", folder, "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir", "--git-dir", "--show-object-format")
	found := strings.Split(said, "\n")
	if failure, ok := errors.AsType[*git.Error](err); ok && failure.Said != "" {
		return nil, fmt.Errorf("%s is not in a Git work tree (%s); pass --repo PATH", folder, text.Line(failure.Said, 300))
	} else if err != nil {
		return nil, err
	} else if len(found) != 4 || found[3] != "sha1" {
		return nil, fmt.Errorf("%s has a line break in its path, or uses SHA-256; neither is supported", folder)
	}
	return &Local{found[0], found[1], git.Repo{GitDir: found[2], Settings: offline}}, nil
}

// Bare is a Local with no work tree.
func Bare(gitDir string) *Local {
	return &Local{GitDir: gitDir, own: git.Repo{GitDir: gitDir, Settings: offline}}
}

// Commit returns the one that a revision names, or "".
func (l *Local) Commit(ctx context.Context, revision string) string {
	id, _ := l.own.Run(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", revision+"^{commit}")
	return id
}

// MergeBase returns "" if two commits have none.
func (l *Local) MergeBase(ctx context.Context, a, b string) string {
	id, _ := l.own.Run(ctx, "merge-base", a, b)
	return id
}

// UsualBase is where HEAD has left the default branch, or else its parent. It may be "".
func (l *Local) UsualBase(ctx context.Context, head string) string {
	for _, branch := range []string{"remotes/origin/HEAD", "heads/main", "heads/master", "remotes/origin/main", "remotes/origin/master"} {
		if base := l.MergeBase(ctx, "refs/"+branch, head); base == head {
			break
		} else if base != "" {
			return base
		}
	}
	return l.Commit(ctx, head+"~")
}

// Read returns a file as a commit has it, or nil.
func (l *Local) Read(ctx context.Context, commit, name string) []byte {
	var content bytes.Buffer
	if l.own.Pipe(ctx, nil, &content, "cat-file", "blob", commit+":"+name) != nil {
		return nil
	}
	return content.Bytes()
}

// View makes dir anew, as a repository that can be fetched from, with this one's branches, tags and objects.
func (l *Local) View(ctx context.Context, dir string) error {
	refs, err := l.own.Run(ctx, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags")
	if err = errors.Join(err, os.RemoveAll(dir)); err == nil {
		_, err = git.Init(ctx, dir)
	}
	return errors.Join(err, copyIfThere(l.GitDir, dir, "shallow"), writeFiles(dir, map[string]string{
		"packed-refs": strings.TrimPrefix(refs+"\n", "\n"), "objects/info/alternates": strconv.Quote(filepath.Join(l.GitDir, "objects")) + "\n",
	}))
}

// Snapshot commits the work tree on top of head, in a view, as `git add --all`
// would but for filters. It returns head if nothing has changed.
func (l *Local) Snapshot(ctx context.Context, view, head string) (string, error) {
	personal := l.own
	personal.Personal = true
	repo := git.Repo{
		GitDir: view, WorkTree: l.Root, Settings: []git.Setting{{Key: "core.bare", Value: "false"}, {Key: "user.name", Value: "minion"}, {Key: "user.email", Value: "minion@localhost"}},
		// The same changes give the same commit, and so the same prompt.
		Env: []string{"GIT_AUTHOR_DATE=@1000000000 +0000", "GIT_COMMITTER_DATE=@1000000000 +0000", "HOME=" + os.Getenv("HOME"), "XDG_CONFIG_HOME=" + os.Getenv("XDG_CONFIG_HOME")},
	}
	for _, key := range []string{"core.excludesFile", "core.autocrlf", "core.fileMode", "core.symlinks", "core.ignoreCase"} {
		if value, unset := personal.Run(ctx, "config", "--get", key); unset == nil {
			repo.Settings = append(repo.Settings, git.Setting{Key: key, Value: value})
		}
	}
	// With the index, a file that has not been touched keeps what a filter once made of it.
	indexes, _ := fs.Glob(os.DirFS(l.own.GitDir), "*index*") // the pattern is sound
	errs := []error{copyIfThere(l.GitDir, view, "info/exclude"), writeFiles(view, map[string]string{"HEAD": head + "\n"})}
	for _, name := range slices.DeleteFunc(indexes, func(name string) bool { return name != "index" && !strings.HasPrefix(name, "sharedindex.") }) {
		errs = append(errs, copyIfThere(l.own.GitDir, view, name))
	}
	if err := errors.Join(append(errs, passOverSubmodules(ctx, repo))...); err != nil {
		return "", err
	}
	if _, err := repo.Run(ctx, "add", "--all"); err != nil {
		return "", err
	}
	tree, err := repo.Run(ctx, "write-tree")
	if before, _ := repo.Run(ctx, "rev-parse", head+"^{tree}"); err != nil || tree == before {
		return head, err
	}
	return repo.Run(ctx, "commit-tree", "-m", "Uncommitted changes", "-p", head, tree)
}

// passOverSubmodules keeps `git add` from running Git in each, with that one's own settings.
func passOverSubmodules(ctx context.Context, repo git.Repo) error {
	listing, err := repo.Run(ctx, "ls-files", "--stage", "-z")
	var paths strings.Builder
	for entry := range strings.SplitSeq(listing, "\x00") {
		if about, path, _ := strings.Cut(entry, "\t"); strings.HasPrefix(about, git.Submodule) {
			paths.WriteString(path + "\x00")
		}
	}
	if err == nil && paths.Len() > 0 {
		_, err = repo.Feed(ctx, strings.NewReader(paths.String()), "update-index", "--assume-unchanged", "-z", "--stdin")
	}
	return err
}

// Ignores reports whether Git does so with a file of the work tree.
func (l *Local) Ignores(ctx context.Context, name string) bool {
	repo := l.own
	repo.WorkTree, repo.Personal, repo.Env = l.Root, true, []string{"GIT_LITERAL_PATHSPECS=0"} // check-ignore refuses them
	_, err := repo.Run(ctx, "check-ignore", "--quiet", "./"+name)
	return err == nil
}

// IsCheckedOut reports whether any work tree is on a branch.
func (l *Local) IsCheckedOut(ctx context.Context, branch string) (bool, error) {
	listing, err := l.own.Run(ctx, "worktree", "list", "--porcelain", "-z")
	return strings.Contains(listing, "\x00branch refs/heads/"+branch+"\x00"), err
}

// Land gives a repository the staged commits, and moves a branch there from a
// commit, or makes it if that is "". known is a commit that it has.
func (s *Staged) Land(ctx context.Context, to *Local, known, branch, from string) error {
	if taken, err := to.IsCheckedOut(ctx, branch); err != nil || taken {
		return cmp.Or(err, fmt.Errorf("%s is checked out, and so is not moved; switch to another branch", branch))
	}
	var pack bytes.Buffer
	if err := s.repo.Pipe(ctx, strings.NewReader(s.Commit+"\n^"+known+"\n"), &pack, "pack-objects", "--quiet", "--revs", "--stdout"); err != nil {
		return err
	}
	if _, err := to.own.Feed(ctx, &pack, "unpack-objects", "-q"); err != nil {
		return err
	}
	_, err := to.own.Run(ctx, "update-ref", "-m", "minion", "refs/heads/"+branch, s.Commit, from)
	return err
}
