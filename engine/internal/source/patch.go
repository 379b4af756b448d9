package source

import (
	"maps"
	"path"
	"regexp"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/text"
)

// Validate refuses files that a fix may not have. They come from a sandbox, so
// nothing about them is taken on trust. [Staged.CheckSize] does the rest.
func (c *Change) Validate(files []job.File, terms job.FixTerms) error {
	changed := map[string]job.File{}
	for _, f := range files {
		name := string(f.Path)
		if _, repeated := changed[name]; repeated {
			return refuse(name, "names a path twice")
		}
		if err := c.checkFile(name, f, terms); err != nil {
			return err
		}
		changed[name] = f
	}
	if terms.TooMuch(files) {
		return TooLarge(terms)
	}
	return c.checkLayout(changed)
}

// After returns the change with the paths that a valid patch leaves, to validate the next commit against.
func (c *Change) After(patch *job.Patch) *Change {
	after, sizes := *c, maps.Clone(c.sizes)
	maps.DeleteFunc(sizes, func(name string, _ int64) bool { return c.folders[name] })
	for _, f := range patch.Net() {
		if sizes[string(f.Path)] = int64(len(f.Data)); f.Mode == "" {
			delete(sizes, string(f.Path))
		}
	}
	after.sizes, after.folders = maps.Clone(sizes), map[string]bool{}
	for name := range sizes {
		for dir := path.Dir(name); dir != "." && !after.folders[dir]; dir = path.Dir(dir) {
			after.sizes[dir], after.folders[dir] = 0, true
		}
	}
	return &after
}

// refuse keeps the paths out of the engine's own words, since they are the model's text.
func refuse(paths, format string, args ...any) error {
	fault := job.Refuse(job.BadChange, "it "+format, args...)
	fault.Excerpt = text.Clip(paths, 1000)
	return fault
}

// TooLarge is the refusal of a fix that touches too much.
func TooLarge(terms job.FixTerms) error {
	return refuse("", "touches over %d files (max_fix_files), or files of over %d MiB in all", terms.MaxFiles, terms.MaxFileBytes()>>20)
}

// gitName matches what some file system would take for .git.
var gitName = regexp.MustCompile(`(?i)^(\.git|git~1)[. ]*(:.*)?$`)

func (c *Change) checkFile(name string, f job.File, terms job.FixTerms) error {
	for _, mode := range []string{f.Mode, f.OldMode} {
		if c.special[name] || (mode != "" && mode != git.Regular && mode != git.Executable) {
			return refuse(name, "adds, changes or removes a link, a submodule or a nested repository")
		}
	}
	for written := range strings.SplitSeq(name, "/") {
		switch part := visible(written); {
		case gitName.MatchString(part):
			return refuse(name, "has a path that is a spelling of .git")
		case part == "" || part == "." || part == ".." || len(written) > 255 || len(name) > 3000 || strings.ContainsAny(name, "\\\x00"):
			return refuse(name, "has a path that cannot be checked out everywhere")
		}
	}
	if !terms.AllowWorkflows && strings.HasPrefix(folded(visible(name))+"/", ".github/workflows/") {
		return refuse(name, "touches .github/workflows (allow_workflow_changes)")
	}
	// Git would delete a folder with all that is in it, none of which was checked.
	if _, existed := c.sizes[name]; f.Mode == "" && (!existed || c.folders[name]) {
		return refuse(name, "removes a path that is not a file")
	}
	return nil
}

// visible leaves out invisible characters, of which HFS+ ignores several.
func visible(name string) string {
	return strings.Map(func(r rune) rune {
		if text.Invisible(r) {
			return -1
		}
		return r
	}, name)
}

func folded(name string) string { return cases.Fold().String(norm.NFC.String(name)) }

// checkLayout looks at the tree as the change leaves it. Collisions that the
// repository had before are not the change's.
func (c *Change) checkLayout(changed map[string]job.File) error {
	type entry struct {
		name   string
		folder bool
	}
	isOld := func(e entry) bool {
		_, existed := c.sizes[e.name]
		return existed && c.folders[e.name] == e.folder
	}
	layout, collision := map[string]entry{}, ""
	place := func(name string) {
		for e := (entry{name, false}); e.name != "."; e = (entry{path.Dir(e.name), true}) {
			key := folded(e.name)
			other, taken := layout[key]
			if taken && other == e {
				break
			}
			if taken && (!isOld(e) || !isOld(other)) {
				collision = max(collision, min(e.name, other.name)+"\n"+max(e.name, other.name)) // the same one each time
			}
			layout[key] = e
		}
	}
	for name := range c.sizes {
		if _, touched := changed[name]; !touched && !c.folders[name] {
			place(name)
		}
	}
	for name, f := range changed {
		if f.Mode != "" {
			place(name)
		}
	}
	if collision != "" {
		return refuse(collision, "has paths that collide, in letter case or as a file and a folder")
	}
	return nil
}
