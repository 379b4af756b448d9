//go:build unix

package source

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
)

// An origin is a repository with one commit on main.
type origin struct {
	git.Repo
	t       *testing.T
	base    string
	mirrors *Mirrors
}

func newOrigin(t *testing.T, limits Limits) *origin {
	t.Helper()
	repo, err := git.Init(t.Context(), filepath.Join(t.TempDir(), "origin.git"))
	expect.NoError(t, err)
	o := &origin{Repo: repo, t: t, mirrors: NewMirrors(t.TempDir(), limits)}
	o.base = o.commit("refs/heads/main", "", git.Text("kept", "1\n2\n3\n4\n5\n6\n7\n8\n9\n"))
	return o
}

func (o *origin) commit(ref, parent string, files ...git.File) string {
	id, err := o.Commit(o.t.Context(), git.Commit{Ref: ref, Parent: parent, Author: "a <a@example.com>", At: time.Now(), Files: files})
	expect.NoError(o.t, err)
	return id
}

func (o *origin) plumb(input string, args ...string) string {
	o.Settings = []git.Setting{{Key: "user.name", Value: "a"}, {Key: "user.email", Value: "a@example.com"}}
	out, err := o.Feed(o.t.Context(), strings.NewReader(input), args...)
	expect.NoError(o.t, err)
	return out
}

func (o *origin) fetch(head string) (*Change, error) {
	o.plumb("", "update-ref", "refs/pull/1/head", head)
	return o.mirrors.Fetch(o.t.Context(), request.Repository{ID: 1, CloneURL: o.GitDir}, "the-token",
		request.Thread{Number: 1, Head: head, Base: o.base, BaseBranch: "main"})
}

func TestCheckoutHasRawFilesAndNothingOfTheHost(t *testing.T) {
	o, dir := newOrigin(t, DefaultLimits), filepath.Join(t.TempDir(), "checkout")
	change, err := o.fetch(o.commit("refs/heads/topic", o.base,
		git.Text(".gitattributes", "* text eol=crlf ident -diff\n*.w working-tree-encoding=UTF-16\n"), git.Text("a.w", "$Id$\n"),
		git.File{Path: "run", Mode: git.Executable}, git.File{Path: "link", Mode: git.Link, Data: []byte("/etc/passwd")},
		git.File{Path: "module", Mode: git.Submodule, Data: []byte(o.base)}))
	expect.NoError(t, err)
	_, err = change.Checkout(t.Context(), dir, nil)
	expect.NoError(t, err)

	raw, _ := os.ReadFile(filepath.Join(dir, "a.w"))
	target, _ := os.Readlink(filepath.Join(dir, "link"))
	info, err := os.Stat(filepath.Join(dir, "run"))
	expect.NoError(t, err)
	expect.Equal(t, "files", []any{string(raw), target, info.Mode()&0o100 != 0, change.Submodules}, []any{"$Id$\n", "/etc/passwd", true, 1})
	diff, _, err := change.Diff(t.Context(), 1<<20)
	expect.NoError(t, err)
	expect.Contains(t, diff, "+$Id$")

	var names []string
	expect.NoError(t, fs.WalkDir(os.DirFS(dir), ".git", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			content, _ := os.ReadFile(filepath.Join(dir, name))
			expect.Lacks(t, string(content), "the-token", o.mirrors.dir, o.GitDir, "[remote")
			names = append(names, strings.TrimPrefix(name, ".git/"))
		}
		return err
	}))
	expect.Equal(t, "Git's files", names, []string{"HEAD", "config", "index", "info/attributes", "objects/info/alternates", "packed-refs"})
}

func TestChangeIsAgainstTheMergeBase(t *testing.T) {
	o := newOrigin(t, DefaultLimits)
	head := o.commit("refs/heads/topic", o.base, git.Text("kept", "1\n2\n3\n4\n5\n6\n7\n8\nnine\n@@ -1 +1 @@\n"))
	for name, arrange := range map[string]func(){
		"the base has moved on":  func() { o.commit("refs/heads/main", o.base, git.Text("other", "x")) },
		"the head was merged":    func() { o.plumb("", "update-ref", "refs/heads/main", head) },
		"the branch was deleted": func() { o.plumb("", "update-ref", "-d", "refs/heads/main") },
	} {
		arrange()
		change, err := o.fetch(head)
		expect.NoError(t, err)
		files, err := change.Files(t.Context())
		expect.NoError(t, err)
		expect.Equal(t, name, files, []ChangedFile{{"M", "kept", "kept", 33}})
		hunks, err := change.Hunks(t.Context(), files[0])
		expect.NoError(t, err)
		expect.Equal(t, name, hunks, []Hunk{{Span{6, 9}, Span{6, 10}, map[int]int{6: 6, 7: 7, 8: 8}}})
	}
}

func TestUnusableSourceIsRefused(t *testing.T) {
	small := Limits{Files: 100, TreeBytes: 1 << 20, HistoryBytes: 1 << 30}
	withTree := func(o *origin, entries string) string {
		return o.plumb("", "commit-tree", "-p", o.base, "-m", "x", o.plumb(entries, "mktree"))
	}
	for want, c := range map[string]struct {
		limits Limits
		head   func(*origin) string
	}{
		"over 100 files": {small, func(o *origin) string {
			entries := fmt.Sprintf("100644 blob %s\tf\n", o.plumb("", "hash-object", "-w", "--stdin"))
			for range 40 { // a trillion files
				entries = fmt.Sprintf("040000 tree %s\ta\n040000 tree %[1]s\tb\n", o.plumb(entries, "mktree"))
			}
			return withTree(o, entries)
		}},
		"take over 1 MiB": {small, func(o *origin) string {
			return o.commit("refs/heads/x", o.base, git.Text("big", strings.Repeat("x", 2<<20)))
		}},
		"history is over":   {Limits{Files: 100, TreeBytes: 1 << 20, HistoryBytes: 10}, func(o *origin) string { return o.base }},
		"shares no history": {small, func(o *origin) string { return o.commit("refs/heads/x", "", git.Text("a", "")) }},
		"named like .git": {small, func(o *origin) string {
			return withTree(o, fmt.Sprintf("040000 tree %s\t.GIT\n", o.plumb("", "rev-parse", o.base+"^{tree}")))
		}},
		"there twice": {small, func(o *origin) string {
			return withTree(o, fmt.Sprintf("120000 blob %s\ta\n040000 tree %s\ta\n", o.plumb("/tmp", "hash-object", "-w", "--stdin"), o.plumb("", "rev-parse", o.base+"^{tree}")))
		}},
	} {
		o := newOrigin(t, c.limits)
		change, err := o.fetch(c.head(o))
		if err == nil {
			_, err = change.Checkout(t.Context(), filepath.Join(t.TempDir(), "checkout"), nil)
		}
		expect.Error(t, err, want)
		if fault, ok := errors.AsType[*job.Fault](err); !ok || fault.Reason.State() != job.Refused {
			t.Errorf("%s is not a refusal", want)
		}
	}
}

func TestLocksThatACrashLeftAreCleared(t *testing.T) {
	o := newOrigin(t, DefaultLimits)
	expect.NoError(t, writeFiles(o.mirrors.dir, map[string]string{"1.git/refs/heads/main.lock": "", "1.git/config.lock": ""}))
	_, err := o.fetch(o.base)
	expect.NoError(t, err)
}

func TestOldGitIsNamed(t *testing.T) {
	dir := t.TempDir()
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "git"), []byte("#!/bin/sh\necho git version 2.34.1\n"), 0o755))
	t.Setenv("PATH", dir)
	_, err := ProveGit(t.Context(), dir)
	expect.Error(t, err, "2.34.1 is too old", "2.39")
}

func TestOneHugePullRequestDoesNotCountAgainstTheNext(t *testing.T) {
	o := newOrigin(t, Limits{Files: 100, TreeBytes: 1 << 30, HistoryBytes: 100 << 10})
	running, err := o.fetch(o.base)
	expect.NoError(t, err)
	noise := make([]byte, 200<<10)
	_, _ = rand.Read(noise)
	_, err = o.fetch(o.commit("refs/pull/1/head", o.base, git.Text("noise", string(noise))))
	expect.Error(t, err, "history is over")

	_, err = running.Files(t.Context()) // its objects are still there
	expect.NoError(t, err)
	running.Release()
	_, err = o.fetch(o.base)
	expect.NoError(t, err)
}

// A sandbox can claim anything, also what Git would never record.
func TestValidate(t *testing.T) {
	o := newOrigin(t, DefaultLimits)
	change, err := o.fetch(o.commit("refs/heads/x", o.base, git.Text("Dir/a", ""), git.Text("dir/b", ""), git.Text("docs/é", "")))
	expect.NoError(t, err)
	for paths, want := range map[string]string{
		"dir/c Dir/c2 new/file": "", // the repository had that collision before
		"-kept KEPT":            "",
		"-kept kept/inside":     "",
		"kept/inside":           "collide",
		"docs":                  "collide",
		"Docs/new":              "collide",
		"docs/e\u0301":          "collide",
		"a A":                   "collide",
		"a a":                   "twice",
		"x/.g\u200Cit/config":   "spelling of .git",
		"GIT~1/config":          "spelling of .git",
		"../x":                  "cannot be checked out",
		"/x":                    "cannot be checked out",
		"-.GitHub/Workflows/x":  "workflows",
	} {
		var files []job.File
		for name := range strings.FieldsSeq(paths) {
			name, deleted := strings.CutPrefix(name, "-")
			files = append(files, job.File{Path: []byte(name), Mode: map[bool]string{false: git.Regular}[deleted]})
		}
		if err := change.Validate(files, job.FixTerms{MaxFiles: 10, MaxBytes: 10}); want == "" {
			expect.NoError(t, err)
		} else {
			expect.Error(t, err, want)
		}
	}
}
