package source

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/text"
)

// Why a push certainly did not happen.
var (
	// ErrPushRefused means that a rule forbids the push, so another try would end the same way.
	ErrPushRefused = errors.New("the push was refused")
	// ErrPushUnsent means that another try may succeed.
	ErrPushUnsent = errors.New("the push did not go through")
)

var (
	unsent = regexp.MustCompile(`Authentication failed|could not read Username|unable to access`)
	// forbidden matches a rejection by a rule, a hook or a token's scopes, or because the branch exists.
	// GitHub also rejects pushes when something of its own times out.
	forbidden = regexp.MustCompile(`declined|refusing to|denied|stale info`)
)

// Push creates a branch at the commit. It never moves one.
func (s *Staged) Push(ctx context.Context, url, token, branch string) error {
	repo, ref := s.repo, "refs/heads/"+branch
	repo.Settings = []git.Setting{credential(url, token)}
	said, err := repo.Run(ctx, "push", "--porcelain", "--no-verify", "--force-with-lease="+ref+":", url, s.Commit+":"+ref)
	failure, ok := errors.AsType[*git.Error](err)
	switch _, reason, rejected := strings.Cut(said, "rejected]"); {
	case !ok:
		return err
	case rejected && forbidden.MatchString(reason):
		return fmt.Errorf("%w: %s", ErrPushRefused, text.Line(said, 1000))
	case rejected:
		return fmt.Errorf("%w: %s: %w", ErrPushUnsent, text.Line(said, 1000), err)
	case unsent.MatchString(failure.Said) && !strings.Contains(failure.Said, "RPC failed"):
		return fmt.Errorf("%w: %w", ErrPushUnsent, err)
	}
	return err
}
