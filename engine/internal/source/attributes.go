package source

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/minion-appliance/minion/engine/internal/job"
)

const attributesFile = ".gitattributes"

// attributes are those that Git gives one path. One that is unspecified is absent; others are "set", "unset" or a value.
type attributes map[string]string

// has reports whether an attribute is set, or has a value that does not turn it off.
func (a attributes) has(name string) bool {
	return a[name] != "" && a[name] != "unset" && a[name] != "false"
}

// hasAttributes reports whether the head, or any of some other paths, is a file of attributes.
func (c *Change) hasAttributes(others []string) bool {
	isAttributes := func(name string) bool { return path.Base(name) == attributesFile }
	for name := range c.sizes {
		if isAttributes(name) {
			return true
		}
	}
	return slices.ContainsFunc(others, isAttributes)
}

// attributesAt returns the attributes that a commit gives some paths. It leaves that commit in the index.
func (s *Staged) attributesAt(ctx context.Context, commit string, paths []string) (map[string]attributes, error) {
	if err := writeFiles(s.repo.GitDir, map[string]string{"info/attributes": ""}); err != nil {
		return nil, err
	}
	if _, err := s.repo.Run(ctx, "read-tree", commit); err != nil {
		return nil, err
	}
	listing, err := s.repo.Feed(ctx, strings.NewReader(strings.Join(paths, "\x00")), "check-attr", "--cached", "--all", "--stdin", "-z")
	found := map[string]attributes{}
	for fields := strings.Split(listing, "\x00"); len(fields) > 3; fields = fields[3:] {
		if found[fields[0]] == nil {
			found[fields[0]] = attributes{}
		}
		found[fields[0]][fields[1]] = fields[2]
	}
	return found, err
}

var lockFiles = strings.Fields(`package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock bun.lock deno.lock go.sum go.work.sum Cargo.lock
	poetry.lock uv.lock pdm.lock pixi.lock Pipfile.lock Gemfile.lock composer.lock flake.lock gradle.lockfile packages.lock.json
	Podfile.lock Package.resolved pubspec.lock mix.lock .terraform.lock.hcl MODULE.bazel.lock`)

// Generated returns those of the changed files that a program writes: lock files, and what the base's attributes
// call generated. The change's own attributes do not count, or it could hide any file from its review.
func (c *Change) Generated(ctx context.Context, files []ChangedFile) (generated []string, _ error) {
	var paths, oldPaths []string
	for _, f := range files {
		paths, oldPaths = append(paths, f.Path), append(oldPaths, f.OldPath)
	}
	var found map[string]attributes
	if len(files) > 0 && c.hasAttributes(oldPaths) {
		s, err := c.stage(ctx, nil)
		if err != nil {
			return nil, err
		}
		defer s.Close()
		if found, err = s.attributesAt(ctx, c.Base, paths); err != nil {
			return nil, err
		}
	}
	for _, name := range paths {
		_, stated := found[name]["linguist-generated"]
		if found[name].has("linguist-generated") || (!stated && slices.Contains(lockFiles, path.Base(name))) {
			generated = append(generated, name)
		}
	}
	return generated, nil
}

// AsAdded returns valid files as `git add` would store them on top of a patch, which may be nil.
// It leaves out any that is then unchanged, and refuses one that needs a filter program.
func (c *Change) AsAdded(ctx context.Context, below *job.Patch, files []job.File) ([]job.File, error) {
	var written []string
	for _, f := range files {
		if f.Mode != "" {
			written = append(written, string(f.Path))
		}
	}
	if written == nil || !c.After(below).hasAttributes(nil) {
		return files, nil
	}
	s, err := c.stage(ctx, below)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	found, err := s.attributesAt(ctx, s.Commit, written)
	if err != nil {
		return nil, err
	}
	var stored []job.File
	for _, f := range files {
		changed := true
		switch name, given := string(f.Path), found[string(f.Path)]; {
		case given.has("filter"):
			return nil, refuse(name+": filter="+given["filter"], "writes a file that Git stores through a filter program, such as Git LFS, which this bot does not run")
		case given.has("working-tree-encoding") && !utf8.Valid(f.Data):
			return nil, refuse(name, "writes a file that Git stores as UTF-8 in another encoding")
		case given.has("ident"), bytes.ContainsRune(f.Data, '\r') && (given.has("text") || given.has("eol") || given.has("crlf")):
			if f.Data, changed, err = s.add(ctx, f); err != nil {
				return nil, err
			}
		}
		if changed {
			stored = append(stored, f)
		}
	}
	return stored, nil
}

// add has Git store one file over the staged commit, which is in the index. It returns what Git made
// of the content, and whether the file then differs from the commit's.
func (s *Staged) add(ctx context.Context, f job.File) (data []byte, changed bool, err error) {
	// A checkout has each file as it is stored, so there is no encoding to undo.
	if err := writeFiles(s.repo.GitDir, map[string]string{"info/attributes": "* -filter -working-tree-encoding\n"}); err != nil {
		return nil, false, err
	}
	// The file is alone in its work tree, so Git takes the attributes from the index.
	repo, name := s.repo, string(f.Path)
	if repo.WorkTree, err = os.MkdirTemp(s.repo.GitDir, "tree-"); err != nil {
		return nil, false, err
	}
	repo.Env = []string{"GIT_INDEX_FILE=" + repo.WorkTree + ".index"}
	if err := errors.Join(os.Link(filepath.Join(s.repo.GitDir, "index"), repo.WorkTree+".index"), writeFiles(repo.WorkTree, map[string]string{name: string(f.Data)})); err != nil {
		return nil, false, err
	}
	if _, err := repo.Run(ctx, "update-index", "--add", "--replace", "--", name); err != nil {
		return nil, false, err
	}
	var content bytes.Buffer
	if err := repo.Pipe(ctx, nil, &content, "cat-file", "blob", ":0:"+name); err != nil {
		return nil, false, err
	}
	before, _ := repo.Run(ctx, "rev-parse", "--verify", "--quiet", s.Commit+":"+name) // there is none of a new file
	after, err := repo.Run(ctx, "rev-parse", "--verify", ":0:"+name)
	return content.Bytes(), before != after || f.Mode != f.OldMode, err
}
