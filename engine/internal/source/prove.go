package source

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/git"
)

// A Proof is a tiny change that has been through a mirror.
type Proof struct {
	*Change
	GitVersion string
}

// ProveGit checks Git's version, and takes a made-up pull request the way that
// every job's source goes. It works in the empty folder scratch.
func ProveGit(ctx context.Context, scratch string) (Proof, error) {
	said, err := git.Repo{}.Run(ctx, "version")
	if err != nil {
		return Proof{}, err
	}
	var major, minor int
	if _, err := fmt.Sscanf(said, "git version %d.%d", &major, &minor); err != nil || major*1000+minor < 2039 {
		return Proof{}, fmt.Errorf("%s is too old; install Git 2.39 or later", said)
	}
	change, err := roundTrip(ctx, scratch)
	if err != nil {
		return Proof{}, fmt.Errorf("%s failed a round trip through a mirror: %w; reinstall Git", said, err)
	}
	return Proof{change, said}, nil
}

func roundTrip(ctx context.Context, scratch string) (*Change, error) {
	const raw = "line\r\n$Id$\n" // what the attributes below would convert
	origin, err := git.Init(ctx, filepath.Join(scratch, "origin.git"))
	if err != nil {
		return nil, err
	}
	commit := git.Commit{
		Ref: "refs/heads/main", Author: "minion <minion@localhost>", At: time.Now(), Message: "preflight",
		Files: []git.File{git.Text(".gitattributes", "* text eol=crlf ident\n")},
	}
	if commit.Parent, err = origin.Commit(ctx, commit); err != nil {
		return nil, err
	}
	commit.Ref, commit.Files = "refs/pull/1/head", []git.File{git.Text("file", raw)}
	head, err := origin.Commit(ctx, commit)
	if err != nil {
		return nil, err
	}
	change, err := NewMirrors(filepath.Join(scratch, "mirrors"), DefaultLimits).Fetch(ctx,
		request.Repository{ID: 1, CloneURL: origin.GitDir}, "", request.Thread{Number: 1, Head: head, BaseBranch: "main"})
	if err != nil {
		return nil, err
	}
	if _, err := change.Checkout(ctx, filepath.Join(scratch, "checkout"), nil); err != nil {
		return nil, err
	}
	if got, err := os.ReadFile(filepath.Join(scratch, "checkout", "file")); err != nil || string(got) != raw {
		return nil, fmt.Errorf("a file came back as %q", got)
	}
	return change, nil
}
