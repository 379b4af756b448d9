package job

import (
	"crypto/sha256"
	"fmt"
	"slices"
)

// Where a sandbox sees the files of skills, and an audit's report.
const (
	SkillsPath = "/opt/minion/skills"
	ReportPath = "/report"
)

// A Skill is a set of instructions for the model.
type Skill struct {
	Name string `json:"name"`
	Text string `json:"text"`
	// Files is its whole folder, or empty if the instructions are all that it has.
	Files []SkillFile `json:"files,omitempty"`
}

// A SkillFile is one file of a skill's folder.
type SkillFile struct {
	Path string `json:"path"`
	Data []byte `json:"data"`
}

// Folder is where its files are within SkillsPath. Two sources may use one name.
func (s Skill) Folder() string {
	sum := sha256.Sum256([]byte(s.Text))
	return fmt.Sprintf("%x/%s", sum[:4], s.Name)
}

// A Validator is a script of an audit's skill, and the file that it checks.
type Validator struct{ Script, File string }

// Validators lists those that an audit's skill must have.
var Validators = []Validator{{"validate-findings.cjs", "findings.json"}, {"validate-coverage-ledger.cjs", "coverage-ledger.json"}}

// Audits reports whether a skill has all of Validators.
func (s Skill) Audits() bool {
	return !slices.ContainsFunc(Validators, func(v Validator) bool {
		return !slices.ContainsFunc(s.Files, func(f SkillFile) bool { return f.Path == v.Script })
	})
}

// A Report is the files of a security audit, by name.
type Report map[string][]byte
