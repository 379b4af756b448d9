package skill

import (
	"context"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
)

//go:embed builtin/*.md
var builtin embed.FS

// Builtin starts the source of a skill that needs no installing.
const Builtin = "builtin://"

// BuiltinText is empty for a name that no built-in skill has.
func BuiltinText(name string) string {
	content, _ := builtin.ReadFile("builtin/" + name + ".md")
	return string(content)
}

// The external skills that minion knows. Only the security audit's is required.
const (
	ponytail = "https://github.com/DietrichGebert/ponytail/tree/main/skills/ponytail"
	caveman  = "https://github.com/JuliusBrussee/caveman/tree/main/skills/caveman"
	security = "https://github.com/cloudflare/security-audit-skill/tree/main/skills/security-audit"
)

var (
	// AlwaysOn is the default for every job.
	AlwaysOn = []string{Builtin + "anti-prompt-injection"}
	// Defaults has the skills of each default command. Reviews and audits have none: ponytail's
	// put correctness and security out of scope, and caveman has a model drop its caveats.
	Defaults = map[string][]string{"fix": {ponytail}, "address": {ponytail}, "deliver": {ponytail}, "security-audit": {security}}
)

// Optional reports whether a source is one of the known ones that a command can do without.
func Optional(source string) bool {
	return slices.Contains([]string{caveman, ponytail, ponytail + "-review", ponytail + "-audit"}, source)
}

// ErrNotInstalled is the state of a source that Install has not been given.
var ErrNotInstalled = errors.New("is not installed; run `minion skills install`")

// An Installed skill is one file of the library, whose JSON names are a stored format.
type Installed struct {
	Source string    `json:"source"`
	Commit string    `json:"commit,omitempty"`
	Skill  job.Skill `json:"skill"`
}

// A Library is the folder of the installed skills.
type Library string

func (l Library) file(source string) string {
	return filepath.Join(string(l), fmt.Sprintf("%x.json", sha256.Sum256([]byte(source))))
}

// Install fetches a source, which is a URL or an absolute path. Until that has
// wholly succeeded, the earlier copy stays.
func (l Library) Install(ctx context.Context, source string) (Installed, error) {
	files, commit, err := Fetch(ctx, source)
	if err != nil {
		return Installed{}, err
	}
	installed := Installed{Source: source, Commit: commit}
	if installed.Skill, err = parse(filepath.Base(source), files); err != nil {
		return Installed{}, err
	}
	if err := os.MkdirAll(string(l), 0o700); err != nil {
		return Installed{}, err
	}
	draft, err := os.CreateTemp(string(l), "draft-")
	if err != nil {
		return Installed{}, err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(json.NewEncoder(draft).Encode(installed), draft.Sync(), draft.Close()); err != nil {
		return Installed{}, err
	}
	return installed, os.Rename(draft.Name(), l.file(source))
}

// Load returns the skill of a source. An error reads on from the source's name.
func (l Library) Load(source string) (installed Installed, err error) {
	if name, isBuiltin := strings.CutPrefix(source, Builtin); isBuiltin {
		content := BuiltinText(name)
		if content == "" {
			return Installed{}, errors.New("is not a built-in skill; correct its name")
		}
		return Installed{Source: source, Skill: job.Skill{Name: name, Text: content}}, nil
	}
	data, err := os.ReadFile(l.file(source))
	if errors.Is(err, fs.ErrNotExist) {
		return Installed{}, ErrNotInstalled
	} else if err == nil {
		err = json.Unmarshal(data, &installed)
	}
	if err != nil {
		return Installed{}, fmt.Errorf("cannot be read: %w; run `minion skills install` as the service's user", err)
	}
	return installed, nil
}

// Available returns the skills of those sources that are to be had.
func (l Library) Available(sources []string) (skills []job.Skill) {
	for i, source := range sources {
		if found, err := l.Load(source); err == nil && !slices.Contains(sources[:i], source) {
			skills = append(skills, found.Skill)
		}
	}
	return skills
}

// For returns the main model's skills: the always-on ones, the action's own,
// then the command's. It fails if the command needs one that is missing.
func (l Library) For(name string, action request.Action, alwaysOn, command []string) ([]job.Skill, error) {
	for _, source := range command {
		if _, err := l.Load(source); err != nil && !Optional(source) {
			return nil, fmt.Errorf("%s %w", source, err)
		}
	}
	var own []string
	switch {
	case action == request.Review:
		own = []string{Builtin + "review"}
	case action.Edits():
		own = []string{Builtin + "fix"}
	case action == request.Reply && name == "audit", slices.Contains(command, ponytail+"-audit"): // other commands that comment are no audits
		own = []string{Builtin + "audit"}
	}
	return l.Available(slices.Concat(alwaysOn, own, command)), nil
}
