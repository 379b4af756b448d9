//go:build linux

package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

// onlyCommand leaves one command, and no default that would be fetched from the real GitHub.
func (w *world) onlyCommand(name, action, skill string) {
	w.configure("", fmt.Sprintf("always_on_skills = []\ncommands.%s = { action = %q, skills = [%q] }", name, action, skill))
	for _, other := range decode[[]string](w.t, rehearsal.AllActions) {
		if other != name {
			w.configure("", "commands."+other+".enabled = false")
		}
	}
	w.reconfigure(rehearsal.AllActions, fmt.Sprintf("[%q]", name))
}

func TestSkillIsInstalledFromGitHub(t *testing.T) {
	w := newWorld(t)
	w.Hub.Change(func() { w.Repository.Private = false })
	w.commitToMain(
		git.Text("skills/explain/SKILL.md", "\uFEFF---\r\nname: explain\r\ndescription: >\r\n  Explains.\r\nargument-hint: x\r\n---\r\nExplain it simply.\r\n"),
		git.Text("skills/explain/notes/terms.md", "A cart holds items."))
	commit := w.git(w.Repository, "rev-parse", "main")
	w.onlyCommand("explain", "comment", w.APIURL+"acme/widgets/tree/main/skills/explain/")
	expect.Contains(t, w.run("check").stdout.String(), "explain is unavailable", "minion skills install")
	w.Hub.Say(w.Issue, w.Writer, "@minion-bot explain")
	w.once()
	w.expectJobs()

	expect.Contains(t, w.run("skills", "install").stdout.String(), "installed  "+commit[:12])
	w.commitToMain(git.File{Path: "skills/explain/link", Mode: "120000", Data: []byte("/etc/passwd")})
	expect.Contains(t, w.start("skills", "install").wait(1).stderr.String(), `"link" is a link`)
	expect.Contains(t, w.run("skills", "list", "--json").stdout.String(), commit)

	w.play(model.Script{Run: []string{"cat /opt/minion/skills/*/explain/notes/terms.md"}})
	w.Hub.Say(w.Issue, w.Writer, "@minion-bot explain")
	w.once()
	w.expectJobs("published")
	expect.Contains(t, w.prompt()+w.outputs()[0], "# Skill: explain\n\nExplain it simply.", "files are in /opt/minion/skills/", "A cart holds items.")
	expect.Lacks(t, w.prompt(), "Skill: audit")
}

// auditWorld has the stand-in skill, and a valid report that writeReport copies.
func auditWorld(t *testing.T, p modelapi.Provider) *world {
	w := newWorldWith(t, p)
	skill, err := filepath.Abs("testdata/security-audit")
	expect.NoError(t, err)
	w.onlyCommand("security-audit", "security-audit", skill)
	w.configure("[sandbox]", rehearsal.ShowNode())
	w.run("skills", "install")
	samples, _ := filepath.Glob("../engine/internal/audit/testdata/report/*")
	files := []git.File{git.Text("cart.go", strings.Repeat("//\n", 10))}
	for _, path := range samples {
		data, err := os.ReadFile(path)
		expect.NoError(t, err)
		files = append(files, git.Text("sample/"+filepath.Base(path), string(data)))
	}
	w.commitToMain(files...)
	w.Hub.Say(w.Issue, w.Writer, "@minion-bot security-audit")
	return w
}

const writeReport = `cp sample/* /report; sed -i s/COMMIT/$(git rev-parse HEAD)/ /report/run-metadata.json; echo source=$(touch x 2>/dev/null || echo $((1+1))); cd /report; `

func (w *world) keptReports() []string {
	kept, _ := filepath.Glob(w.Dir + "/*/audits/*")
	return kept
}

func TestSecurityAudit(t *testing.T) {
	w := auditWorld(t, modelapi.Codex)
	w.configure("", `adversarial = "claude"`)
	w.play(model.Script{
		Run: []string{writeReport + "echo Private prose. >>REPORT.md"}, Say: "Private prose.", Delegate: "Hunt.",
		Verdicts: []model.Script{{Run: []string{"tail -1 /report/REPORT.md; touch /report/x 2>/dev/null || echo kept=$((1+1))"}}},
	})
	w.once()
	w.expectJobs("published")
	reply := w.Hub.Posts(w.Issue, w.Bot, hub.Comment)[0].Body
	expect.Contains(t, reply, "1 confirmed, 1 in need of validation, 1 rejected", "**Unconfirmed:**", "`cart.go:")
	expect.Lacks(t, reply, "Private prose")
	expect.Contains(t, w.read("model.jsonl"), "source=2", "kept=2", "The sub-agent has finished.")
	w.expectUsageAsSent()
	expect.Equal(t, "tokens", w.job("1").TotalTokens, int64(len(w.modelRequests()))*model.Usage.Total())
	kept := w.keptReports()
	files, err := os.ReadDir(kept[0])
	expect.NoError(t, err)
	expect.Equal(t, "files kept", len(files), 7)
	expect.Lacks(t, filepath.Base(kept[0]), "incomplete")
}

func TestReportsThatAreNeverPublished(t *testing.T) {
	for name, c := range map[string]struct{ spoil, reason, cause string }{
		"missing":    {"rm architecture.md", "invalid_report", "architecture.md"},
		"oversized":  {"head -c 6000000 /dev/zero >REPORT.md", "invalid_report", "REPORT.md is over 5 MiB"},
		"malformed":  {"echo [ >findings.json", "invalid_report", "findings.json"},
		"a link":     {"ln -sf /etc/passwd REPORT.md", "invalid_report", "not a plain file"},
		"invented":   {`sed -i -E 's/"line": *[0-9]+/&00/g' findings.json`, "invalid_report", "cart.go"},
		"refused":    {`sed -i -E 's/"title": *"/&REFUSE THIS /' findings.json`, "invalid_report", "validate-findings.cjs: exit status 1"},
		"unfinished": {`sed -i 's/"complete"/"incomplete"/' run-metadata.json`, "incomplete_report", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := auditWorld(t, modelapi.Codex)
			w.play(model.Script{Run: []string{writeReport + c.spoil}})
			w.once()
			w.expectJobs("failed/" + c.reason)
			expect.Contains(t, w.job("1").Cause, c.cause)
			expect.Lacks(t, w.job("1").Cause, "REFUSE THIS")
			expect.Equal(t, "calls", w.calls(), 1)
			expect.Contains(t, w.Hub.Posts(w.Issue, w.Bot, hub.Comment)[0].Body, "none of it was posted")
			expect.Contains(t, filepath.Base(w.keptReports()[0]), "-incomplete")
		})
	}
}

func TestSecurityAuditNeedsCodex(t *testing.T) {
	w := auditWorld(t, modelapi.Claude)
	expect.Contains(t, w.once().stderr.String(), "security-audit is unavailable: it needs main")
	w.expectJobs()
}

func TestDemoOfEachAudit(t *testing.T) {
	for action, want := range map[string]string{"audit": "it has audited nothing", "security-audit": "1 in need of validation"} {
		t.Run(action, func(t *testing.T) {
			t.Parallel()
			cmd := command(t, "demo", "--action", action)
			if rehearsal.ShowNode() == "" {
				cmd = asOrdinaryUser(t, cmd)
			} else { // Node may be where only this user can see it
				cmd.Env = append(cmd.Env, "PATH="+os.Getenv("PATH"))
			}
			expect.Contains(t, start(t, cmd).wait(0).stdout.String(), "Examined ", want)
		})
	}
}
