package source

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/measure"
)

// checkout times all that a review needs of a warm mirror: the fetch of a new head, the limits and the files.
func checkout(b *testing.B, origin git.Repo) func() time.Duration {
	b.Helper()
	mirrors, dir := NewMirrors(b.TempDir(), DefaultLimits), filepath.Join(b.TempDir(), "checkout")
	base, err := origin.Run(b.Context(), "rev-parse", "main")
	expect.NoError(b, err)
	pull := request.Thread{Kind: request.PullRequest, Base: base, BaseBranch: "main"}
	return func() time.Duration {
		defer os.RemoveAll(dir)
		pull.Number = rand.IntN(1e9)
		pull.Head, err = origin.Commit(b.Context(), git.Commit{
			Ref: fmt.Sprintf("refs/pull/%d/head", pull.Number), Parent: base, Author: "writer <writer@example.com>", At: time.Now(), Files: []git.File{git.Text("new", fmt.Sprint(pull.Number))},
		})
		expect.NoError(b, err)
		return measure.Time(func() {
			expect.NoError(b, mirrors.Borrow(b.Context(), request.Repository{ID: 1, CloneURL: "file://" + origin.GitDir}, "", pull, func(c *Change) error {
				_, err := c.Checkout(b.Context(), dir, nil)
				return err
			}))
		})
	}
}

func cloneBundleClone(b *testing.B, origin git.Repo) time.Duration {
	b.Helper()
	dir := b.TempDir()
	defer os.RemoveAll(dir)
	return measure.Time(func() {
		for _, args := range [][]string{
			{"clone", "--quiet", "--bare", "file://" + origin.GitDir, dir + "/first"}, {"-C", dir + "/first", "bundle", "create", "--quiet", dir + "/bundle", "--all"},
			{"clone", "--quiet", dir + "/bundle", dir + "/second"},
		} {
			_, err := git.Repo{}.Run(b.Context(), args...)
			expect.NoError(b, err)
		}
	})
}

func BenchmarkCheckout(b *testing.B) {
	origin := measure.Repository(b, 5000, 20_000)
	b.Run("against a bundle", func(b *testing.B) {
		measure.Against(b, checkout(b, origin), func() time.Duration { return cloneBundleClone(b, origin) })
	})
	b.Run("ten times the history", func(b *testing.B) {
		measure.Against(b, checkout(b, origin), checkout(b, measure.Repository(b, 5000, 2000)))
	})
}
