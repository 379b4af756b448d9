// Package skill installs instructions for the model, and chooses a command's.
package skill

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/text"
)

const (
	manifest = "SKILL.md"
	// A skill is frozen in each job that uses it, and its manifest is part of the prompt.
	maxFiles, maxBytes, maxManifestBytes = 200, 2 << 20, 128 << 10
)

var (
	namePattern = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)
	frontMatter = regexp.MustCompile(`(?s)\A\s*---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\z)(.*)`)
)

// A tree is a skill's files, by path, as they are being read.
type tree struct {
	files   map[string][]byte
	bytes   int64
	skipped []string
}

// add reads a file only once it is known to be acceptable.
func (t *tree) add(path string, regular bool, size int64, read func() ([]byte, error)) (err error) {
	if top, _, _ := strings.Cut(path, "/"); slices.Contains(t.skipped, top) {
		return nil
	}
	t.bytes += size
	switch {
	case !regular:
		return fmt.Errorf("%q is a link or a submodule; only plain files can be installed", path)
	case !fs.ValidPath(path) || strings.Contains(path, `\`):
		return fmt.Errorf("%q is not a plain path within the folder", path)
	case len(t.files) >= maxFiles || t.bytes > maxBytes:
		return fmt.Errorf("it has over %d files or %d MiB; name its own folder", maxFiles, maxBytes>>20)
	case t.files == nil:
		t.files = map[string][]byte{}
	}
	t.files[path], err = read()
	return err
}

// parse makes a skill of the files of the folder with the given name.
func parse(name string, files map[string][]byte) (job.Skill, error) {
	written, found := files[manifest]
	if !found {
		return job.Skill{}, errors.New("it has no " + manifest + "; name the skill's own folder")
	}
	if len(written) > maxManifestBytes || !utf8.Valid(written) {
		return job.Skill{}, fmt.Errorf("%s must be UTF-8, and at most %d KiB", manifest, maxManifestBytes>>10)
	}
	parts := frontMatter.FindStringSubmatch(strings.ReplaceAll(strings.TrimPrefix(string(written), "\uFEFF"), "\r\n", "\n"))
	if parts == nil {
		return job.Skill{}, errors.New(manifest + " must open with its name and description, between two lines of ---")
	}
	var about struct{ Name, Description string }
	switch err := yaml.Unmarshal([]byte(parts[1]), &about); {
	case err != nil:
		return job.Skill{}, fmt.Errorf("%s opens with invalid YAML: %s", manifest, text.Line(err.Error(), 300))
	case about.Name != name:
		return job.Skill{}, fmt.Errorf("%s has the name %q, and its folder %q; make them the same", manifest, about.Name, name)
	case len(name) > 64 || !namePattern.MatchString(name):
		return job.Skill{}, errors.New("its name must be at most 64 small letters, digits and single hyphens")
	case strings.TrimSpace(about.Description) == "" || strings.TrimSpace(parts[2]) == "":
		return job.Skill{}, errors.New(manifest + " needs a description, and instructions after the second ---")
	}
	skill := job.Skill{Name: name, Text: parts[2]}
	if len(files) > 1 {
		for _, path := range slices.Sorted(maps.Keys(files)) {
			skill.Files = append(skill.Files, job.SkillFile{Path: path, Data: files[path]})
		}
	}
	return skill, nil
}
