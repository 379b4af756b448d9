package source

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/sandbox"
)

// Where a sandbox sees a checkout, and the objects that it borrows.
const (
	CheckoutPath = "/checkout"
	objectsPath  = "/run/minion/objects"
)

// rawAttributes outrank a repository's own .gitattributes, which could
// otherwise convert files or hide them from a diff.
const rawAttributes = "* -text -eol -filter -ident -working-tree-encoding !diff\n"

// The owner and inode of a file look different in a sandbox. Without the last
// two settings, `git status` there would read every file again.
const checkoutConfig = `[core]
	repositoryformatversion = 0
	bare = false
	checkStat = minimal
	trustCtime = false
`

// Checkout writes the head commit, or else the commit that a patch makes on it,
// into the new folder dir. That is a repository with the whole history and no
// remote. Its objects stay in the mirror, so it works only in a sandbox that has
// the returned mounts. The first of them is the work tree, and can be made
// writable without .git becoming so.
func (c *Change) Checkout(ctx context.Context, dir string, patch *job.Patch) ([]sandbox.Mount, error) {
	repo, head, err := c.overlay(ctx, filepath.Join(dir, ".git"), patch)
	if err != nil {
		return nil, err
	}
	repo.WorkTree, repo.Settings = dir, []git.Setting{{Key: "checkout.workers", Value: "0"}}
	if _, err := repo.Run(ctx, "read-tree", "--reset", "-u", head); err != nil {
		if failure, ok := errors.AsType[*git.Error](err); ok && strings.Contains(failure.Said, "invalid path") {
			return nil, Unwritable()
		}
		return nil, err
	}
	mounts := []sandbox.Mount{{Host: dir, Path: CheckoutPath}, {Host: repo.GitDir, Path: CheckoutPath + "/.git"}, {Host: c.objects(), Path: objectsPath}}
	return mounts, writeFiles(repo.GitDir, map[string]string{"objects/info/alternates": objectsPath + "\n"})
}

// Unwritable is the refusal of a commit that cannot be checked out.
func Unwritable() *job.Fault {
	return job.Refuse(job.SourceUnusable, "it has a path that Git refuses to write, such as one named like .git")
}

// overlay makes a Git folder that borrows the mirror's objects, and has its
// HEAD at the patch's commit. What is written there never reaches the mirror.
func (c *Change) overlay(ctx context.Context, gitDir string, patch *job.Patch) (repo git.Repo, head string, err error) {
	repo, head = git.Repo{GitDir: gitDir}, c.Head
	if err := errors.Join(os.MkdirAll(filepath.Join(gitDir, "refs"), 0o755), copyIfThere(c.mirror.GitDir, gitDir, "shallow"), writeFiles(gitDir, map[string]string{
		"HEAD":                    head + "\n",
		"config":                  checkoutConfig,
		"packed-refs":             strings.TrimPrefix(strings.ReplaceAll(c.refs, " refs/heads/", " refs/remotes/origin/")+"\n", "\n"),
		"info/attributes":         rawAttributes,
		"objects/info/alternates": strconv.Quote(c.objects()) + "\n",
	})); err != nil || patch == nil {
		return repo, head, err
	}
	for _, each := range patch.Commits() {
		if head, err = commit(ctx, repo, head, each); err != nil {
			return repo, "", err
		}
	}
	return repo, head, writeFiles(gitDir, map[string]string{"HEAD": head + "\n"})
}

func commit(ctx context.Context, repo git.Repo, parent string, patch job.Patch) (string, error) {
	c := git.Commit{Ref: "refs/remotes/minion/candidate", Parent: parent, Author: patch.Author, At: patch.At, Message: patch.Message}
	for _, f := range patch.Files {
		c.Files = append(c.Files, git.File{Path: string(f.Path), Mode: f.Mode, Data: f.Data})
	}
	// Deletions go first, so that a file can take the place of a folder.
	slices.SortStableFunc(c.Files, func(a, b git.File) int { return min(1, len(a.Mode)) - min(1, len(b.Mode)) })
	made, err := repo.Commit(ctx, c)
	if err == nil && patch.Commit != "" && made != patch.Commit {
		return "", job.Fail(job.Internal, "the change gives the commit %s, and %s was reviewed", made, patch.Commit)
	}
	return made, err
}

// copyIfThere keeps the file's time, by which Git judges an index.
func copyIfThere(from, to, name string) error {
	info, absent := os.Stat(filepath.Join(from, name))
	if absent != nil {
		return nil //nolint:nilerr // there is nothing to copy
	}
	data, err := os.ReadFile(filepath.Join(from, name))
	return errors.Join(err, writeFiles(to, map[string]string{name: string(data)}), os.Chtimes(filepath.Join(to, name), info.ModTime(), info.ModTime()))
}
