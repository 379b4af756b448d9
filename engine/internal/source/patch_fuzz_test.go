//go:build unix

package source

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
)

// claimed reads a change from lines of paths. A sign before one deletes it or
// gives it a mode. Each file holds its own path, and claims to be new.
func claimed(lines string) (files []job.File) {
	for name := range strings.SplitSeq(lines, "\n") {
		mode := git.Regular
		for sign, signed := range map[string]string{"-": "", "*": git.Executable, "@": git.Link} {
			if strings.HasPrefix(name, sign) {
				mode = signed
			}
		}
		if mode != git.Regular {
			name = name[1:]
		}
		files = append(files, job.File{Path: []byte(name), Mode: mode, Data: []byte(name)})
	}
	return files
}

// treeIn reads a checkout, in which a link stands as its target.
func treeIn(t *testing.T, dir string) map[string]string {
	tree := map[string]string{}
	expect.NoError(t, filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		switch name := strings.TrimPrefix(file, dir+"/"); {
		case err != nil:
		case name == ".git":
			err = fs.SkipDir
		case entry.Type() == fs.ModeSymlink:
			tree[name], err = os.Readlink(file)
		case !entry.IsDir():
			var data []byte
			data, err = os.ReadFile(file)
			tree[name] = string(data)
		}
		return err
	}))
	return tree
}

// FuzzValidate has Git carry out each change that is accepted. The tree must
// then be just what was claimed, with all that a fix may not touch as it was.
func FuzzValidate(f *testing.F) {
	const workflow = ".github/workflows/ci.yml"
	before := map[string]string{"kept": "1", "dir/a": "2", "docs/é": "3", workflow: "4", "link": "target"}
	origin, err := git.Init(f.Context(), filepath.Join(f.TempDir(), "origin.git"))
	expect.NoError(f, err)
	commit := git.Commit{Ref: "refs/heads/main", Author: "a <a@example.com>", At: time.Now()}
	for name, content := range before {
		commit.Files = append(commit.Files, git.File{Path: name, Mode: map[bool]string{false: git.Regular, true: git.Link}[name == "link"], Data: []byte(content)})
	}
	head, err := origin.Commit(f.Context(), commit)
	expect.NoError(f, err)
	change, err := NewMirrors(f.TempDir(), DefaultLimits).Fetch(f.Context(), request.Repository{ID: 1, CloneURL: origin.GitDir}, "", request.Thread{Kind: request.Issue, Head: head})
	expect.NoError(f, err)

	for _, lines := range []string{
		"kept\n*new/odd \xff\"name", "-kept\nkept/inside", "-dir/a\ndir", "-kept\nKEPT", "a\nA", "docs/e\u0301", "@new", "link/x", "../x", "a\nb\nc\nd\ne",
		"x/.g\u200Cit/config", "GIT~1", ".git. :x", ".gitmodules", "-.GitHub/Workflows/x",
		"-.github", "-dir", "-kept/x", "-link", "link", "-dir/a\ndir\ndir/b", "-dir/a\nDIR\ndir/b", "a" + strings.Repeat("\u200C", 90),
	} {
		f.Add(lines)
	}
	terms := job.FixTerms{MaxFiles: 4, MaxBytes: 1000}
	f.Fuzz(func(t *testing.T, lines string) {
		files := claimed(lines)
		err := change.Validate(files, terms)
		for range 20 { // maps are walked in a new order each time
			expect.Equal(t, "it is accepted once more", change.Validate(files, terms) == nil, err == nil)
		}
		if err != nil {
			if fault, ok := errors.AsType[*job.Fault](err); !ok || fault.Reason != job.BadChange {
				t.Fatalf("%v is no refusal of the change", err)
			}
			return
		}
		want, size := maps.Clone(before), 0
		for _, file := range files {
			if size += len(file.Data); file.Mode == "" {
				delete(want, string(file.Path))
			} else {
				want[string(file.Path)] = string(file.Data)
			}
			expect.Equal(t, "it adds a link", file.Mode == git.Link, false)
		}
		expect.Equal(t, "it is within its limits", len(files) <= terms.MaxFiles && size <= terms.MaxBytes, true)
		dir := filepath.Join(t.TempDir(), "checkout")
		_, err = change.Checkout(t.Context(), dir, &job.Patch{Author: commit.Author, At: commit.At, Files: files})
		expect.NoError(t, err)
		after := treeIn(t, dir)
		expect.Equal(t, "the tree", after, want)
		expect.Equal(t, "the link and the workflow", [2]string{after["link"], after[workflow]}, [2]string{before["link"], before[workflow]})

		var names []string
		for name := range after {
			expect.Equal(t, name+" is a workflow", strings.HasPrefix(strings.ToLower(name), ".github/workflows/"), name == workflow)
			for ; name != "."; name = path.Dir(name) {
				names = append(names, name)
			}
		}
		for _, a := range names {
			for _, b := range names {
				if a != b && utf8.ValidString(a) && utf8.ValidString(b) && strings.EqualFold(a, b) {
					t.Fatalf("%q and %q collide", a, b)
				}
			}
		}
	})
}
