package source

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/minion-appliance/minion/internal/git"
)

const (
	// usedFile bears the time of a mirror's last fetch.
	usedFile = "minion-used"
	// maxIdle is how long a mirror is kept without one.
	maxIdle = 30 * 24 * time.Hour
	// Beyond these a mirror is repacked.
	maxLooseObjects, maxPacks = 1000, 20
)

// Tend deletes the mirrors that are idle or no longer served, clears the rest
// of what crashes have left, and repacks them. It passes over one that is being fetched.
func (m *Mirrors) Tend(ctx context.Context, served func(id int64) bool) error {
	m.sweepLoans()
	entries, err := os.ReadDir(m.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		id, notOurs := strconv.ParseInt(strings.TrimSuffix(entry.Name(), ".git"), 10, 64)
		if notOurs != nil {
			continue
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if mirror := m.find(id); mirror.tryLock() {
			err = errors.Join(err, mirror.tend(ctx, served(id)))
			mirror.unlock()
		}
	}
	return err
}

func (m *mirror) tend(ctx context.Context, served bool) error {
	if used, err := os.Stat(filepath.Join(m.GitDir, usedFile)); err != nil || !served || time.Since(used.ModTime()) > maxIdle {
		return m.discard()
	}
	files := os.DirFS(m.GitDir)
	glob := func(pattern string) []string {
		found, _ := fs.Glob(files, pattern) // the patterns are valid
		return found
	}
	var err error
	for _, left := range slices.Concat(glob("staged-*"), glob("objects/tmp_*"), glob("objects/*/tmp_*"), glob("objects/pack/.tmp-*")) {
		err = errors.Join(err, os.RemoveAll(filepath.Join(m.GitDir, left)))
	}
	if err != nil || (len(glob("objects/??/*")) <= maxLooseObjects && len(glob("objects/pack/*.pack")) <= maxPacks) {
		return err
	}
	if err = m.repack(ctx); isDamaged(ctx, m.Repo, "HEAD", err) {
		return m.discard()
	}
	return err
}

func (m *mirror) repack(ctx context.Context) error {
	if err := m.open(ctx); err != nil {
		return err
	}
	// This drops no object: a saved fix may stand on a commit that a force-push has left behind.
	repo := m.Repo
	repo.Settings = []git.Setting{{Key: "core.fsync", Value: "committed"}, {Key: "pack.threads", Value: "1"}, {Key: "pack.windowMemory", Value: "64m"}}
	if _, err := repo.Run(ctx, "repack", "-d", "-q", "-n", "--geometric=2", "--no-write-bitmap-index"); err != nil {
		return err
	}
	_, err := repo.Run(ctx, "pack-refs", "--all")
	return err
}
