package source

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
)

func TestTend(t *testing.T) {
	o := newOrigin(t, DefaultLimits)
	dir, all := filepath.Join(o.mirrors.dir, "1.git"), func(int64) bool { return true }
	count := func(pattern string) int {
		found, _ := filepath.Glob(filepath.Join(dir, pattern))
		return len(found)
	}
	left := o.commit("refs/heads/topic", o.base, git.Text("left", "behind by a force-push"))
	change, err := o.fetch(left)
	expect.NoError(t, err)
	change.Release()
	o.plumb("", "update-ref", "-d", "refs/heads/topic")
	change, err = o.fetch(o.commit("refs/heads/other", o.base, git.Text("new", "")))
	expect.NoError(t, err)
	var paths strings.Builder
	for i := range maxLooseObjects {
		name := filepath.Join(o.GitDir, fmt.Sprint("blob", i))
		expect.NoError(t, os.WriteFile(name, []byte(name), 0o600))
		fmt.Fprintln(&paths, name)
	}
	mirror := git.Repo{GitDir: dir}
	_, err = mirror.Feed(t.Context(), strings.NewReader(paths.String()), "hash-object", "-w", "--stdin-paths")
	expect.NoError(t, errors.Join(err, writeFiles(dir, map[string]string{"staged-1/HEAD": "", "objects/pack/tmp_pack_1": ""})))

	expect.NoError(t, o.mirrors.Tend(t.Context(), all))
	expect.Equal(t, "leftovers and loose objects", count("staged-*")+count("objects/pack/tmp_*")+count("objects/??/*"), 0)
	_, err = mirror.Run(t.Context(), "cat-file", "-e", left+":left")
	expect.NoError(t, err)
	_, err = change.Files(t.Context()) // a running job does not notice
	expect.NoError(t, err)
	change.Release()

	expect.NoError(t, os.Chtimes(filepath.Join(dir, usedFile), time.Time{}, time.Now().Add(-maxIdle-time.Hour)))
	expect.NoError(t, o.mirrors.Tend(t.Context(), all))
	expect.Equal(t, "files of an idle mirror", count("*"), 0)

	change, err = o.fetch(o.base)
	expect.NoError(t, err)
	change.Release()
	expect.NoError(t, o.mirrors.Tend(t.Context(), func(int64) bool { return false }))
	expect.Equal(t, "files of one that is no longer served", count("*"), 0)
}
