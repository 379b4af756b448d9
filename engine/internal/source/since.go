package source

import (
	"context"
	"os"
	"strconv"
	"strings"

	"github.com/minion-appliance/minion/internal/git"
)

// ReviewedRef is where a checkout has the head of the last review.
const ReviewedRef = "refs/remotes/minion/reviewed"

// Since returns how the change differs from what it was at an earlier base and
// head. If the base has moved, the earlier change is first carried over to the
// new one, so that a rebase shows only how its conflicts were resolved. ok is
// false if the earlier commits are gone, or the diff is longer than limit.
func (c *Change) Since(ctx context.Context, base, head string, limit int, without []string) (diff string, ok bool) {
	if !isCommitID(base) || !isCommitID(head) {
		return "", false
	}
	dir, err := os.MkdirTemp(c.mirror.GitDir, "staged-")
	if err != nil {
		return "", false
	}
	defer os.RemoveAll(dir)
	repo, _, err := c.overlay(ctx, dir, nil)
	if err == nil && base != c.Base {
		head, err = carryOver(ctx, repo, base, head, c.Base)
	}
	if err == nil {
		diff, ok, _ = readDiff(ctx, repo, head, c.Head, limit, without)
	}
	return diff, ok
}

// carryOver returns a tree, which may have conflict markers. Before 2.40, Git
// cannot be told a merge base, so both sides get a made-up parent.
func carryOver(ctx context.Context, repo git.Repo, base, head, onto string) (tree string, err error) {
	repo.Settings = []git.Setting{{Key: "user.name", Value: "minion"}, {Key: "user.email", Value: "minion@localhost"}}
	sides := []string{head, onto}
	for i, side := range sides {
		if sides[i], err = repo.Run(ctx, "commit-tree", "-m", strconv.Itoa(i), "-p", base, side+"^{tree}"); err != nil {
			return "", err
		}
	}
	said, err := repo.Run(ctx, "merge-tree", "--write-tree", sides[0], sides[1])
	if tree, _, _ = strings.Cut(said, "\n"); isCommitID(tree) { // a conflict is a failure to Git
		return tree, nil
	}
	return "", err
}
