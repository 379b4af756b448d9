package skill

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/expect"
)

const valid = "---\nname: tidy\ndescription: Tidies.\n---\nBe tidy.\n"

func TestBadSkillLeavesTheOldCopy(t *testing.T) {
	for cause, spoil := range map[string]func(dir string) error{
		"is a link":        func(dir string) error { return os.Symlink("/etc", dir+"/etc") },
		"over 200 files":   func(dir string) error { return os.WriteFile(dir+"/big", make([]byte, maxBytes), 0o600) },
		"plain path":       func(dir string) error { return os.WriteFile(dir+`/..\up`, nil, 0o600) },
		"has no SKILL.md":  func(dir string) error { return os.Remove(dir + "/SKILL.md") },
		"must open with":   rewrite("Be tidy."),
		"invalid YAML":     rewrite(strings.Replace(valid, "Tidies.", "[", 1)),
		"make them the":    rewrite(strings.Replace(valid, "tidy", "other", 1)),
		"and instructions": rewrite(strings.TrimSuffix(valid, "Be tidy.\n")),
	} {
		t.Run(cause, func(t *testing.T) {
			library, dir := Library(t.TempDir()), filepath.Join(t.TempDir(), "tidy")
			expect.NoError(t, errors.Join(os.Mkdir(dir, 0o700), rewrite(valid)(dir)))
			_, err := library.Install(t.Context(), dir)
			expect.NoError(t, errors.Join(err, spoil(dir)))
			if _, err = library.Install(t.Context(), dir); err == nil {
				t.Fatal("it was installed")
			}
			expect.Contains(t, err.Error(), cause)
			expect.Equal(t, "the old copy", library.Available([]string{dir})[0].Text, "Be tidy.\n")
		})
	}
}

func rewrite(content string) func(string) error {
	return func(dir string) error { return os.WriteFile(dir+"/SKILL.md", []byte(content), 0o600) }
}

func TestOnlyTheSecurityAuditNeedsADownload(t *testing.T) {
	library := Library(t.TempDir())
	for command, action := range map[string]request.Action{"review": request.Review, "fix": request.Fix, "audit": request.Reply} {
		skills, err := library.For(command, action, AlwaysOn, Defaults[command])
		expect.NoError(t, err)
		expect.Equal(t, "skills", [3]any{len(skills), skills[0].Name, skills[1].Name}, [3]any{2, "anti-prompt-injection", command})
	}
	own, _ := library.For("explain", request.Reply, nil, nil)
	expect.Equal(t, "skills of a command that names none", len(own), 0)
	_, err := library.For("security-audit", request.SecurityAudit, AlwaysOn, Defaults["security-audit"])
	expect.Equal(t, "it is missing", errors.Is(err, ErrNotInstalled), true)
}
