package source

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/text"
)

// A Staged commit is ready to be pushed.
type Staged struct {
	Commit string
	repo   git.Repo
	pinned string
}

// Stage makes a patch's commit in a temporary Git folder. If the
// patch names its commit, it must be the same. The caller must close it.
func (c *Change) Stage(ctx context.Context, patch job.Patch) (*Staged, error) {
	return c.stage(ctx, &patch)
}

// stage takes a nil patch for the head itself.
func (c *Change) stage(ctx context.Context, patch *job.Patch) (*Staged, error) {
	dir, err := os.MkdirTemp(c.mirror.GitDir, "staged-")
	if err != nil {
		return nil, err
	}
	s := &Staged{repo: git.Repo{GitDir: dir}, pinned: c.Head}
	if _, s.Commit, err = c.overlay(ctx, dir, patch); err != nil {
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

// CheckSize refuses a last commit whose added lines hold more than limit bytes.
func (s *Staged) CheckSize(ctx context.Context, limit int) error {
	added, total, largest := map[string]int{}, 0, ""
	err := s.repo.Read(ctx, func(output io.Reader) error {
		lines, file, inHunk := bufio.NewReader(output), "", false
		for {
			line, err := lines.ReadString('\n')
			switch {
			case errors.Is(err, io.EOF):
				return nil
			case err != nil:
				return err
			case inHunk && line[0] == '+':
				added[file] += len(line) - 1
				total += len(line) - 1
				if added[file] > added[largest] {
					largest = file
				}
			case strings.HasPrefix(line, "+++ "):
				file = strings.TrimSpace(line[len("+++ "):])
			default:
				inHunk = line[0] == '@' || (inHunk && !strings.HasPrefix(line, "diff "))
			}
		}
	}, "diff", "--no-ext-diff", "--no-textconv", "--find-renames", "--text", "--no-prefix", "--unified=0", s.Commit+"^", s.Commit)
	if err != nil || total <= limit {
		return err
	}
	return refuse(fmt.Sprintf("%s adds %d bytes", largest, added[largest]), "adds %d bytes, and the limit is %d bytes (max_fix_bytes)", total, limit)
}

// Close removes the commit's folder.
func (s *Staged) Close() { _ = os.RemoveAll(s.repo.GitDir) } // what stays is small
