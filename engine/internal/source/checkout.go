package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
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

// Checkout writes the head commit into the new folder dir, as a repository
// with the whole history and no remote. Its objects stay in the mirror, so it
// works only in a sandbox that has the returned mounts.
func (c *Change) Checkout(ctx context.Context, dir string) ([]sandbox.Mount, error) {
	repo := git.Repo{
		GitDir: filepath.Join(dir, ".git"), WorkTree: dir,
		Env:      []string{"GIT_OBJECT_DIRECTORY=" + c.objects()},
		Settings: []git.Setting{{Key: "checkout.workers", Value: "0"}},
	}
	refs := strings.ReplaceAll(c.refs, " refs/heads/", " refs/remotes/origin/") + "\n" + c.Head + " refs/remotes/minion/pr-head\n"
	if err := errors.Join(os.MkdirAll(filepath.Join(repo.GitDir, "refs"), 0o755), writeFiles(repo.GitDir, map[string]string{
		"HEAD":            c.Head + "\n",
		"config":          checkoutConfig,
		"packed-refs":     strings.TrimPrefix(refs, "\n"),
		"info/attributes": rawAttributes,
	})); err != nil {
		return nil, fmt.Errorf("prepare the checkout: %w", err)
	}
	if _, err := repo.Run(ctx, "read-tree", "--reset", "-u", c.Head); err != nil {
		if failure, ok := errors.AsType[*git.Error](err); ok && strings.Contains(failure.Said, "invalid path") {
			return nil, job.Refuse(job.SourceUnusable, "it has a path that Git refuses to write, such as one named like .git")
		}
		return nil, err
	}
	mounts := []sandbox.Mount{{Host: dir, Path: CheckoutPath}, {Host: c.objects(), Path: objectsPath}}
	return mounts, writeFiles(repo.GitDir, map[string]string{"objects/info/alternates": objectsPath + "\n"})
}
