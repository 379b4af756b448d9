package rehearsal

import (
	"embed"

	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

//go:embed standin
var standIn embed.FS

// A Scene is what the demo shows of one command.
type Scene struct {
	Command string
	OnIssue bool
	Critic  bool
	Checks  string
	StandIn bool
	// Script is nil for the one that fits the pull request.
	Script *model.Script
}

// Scenes lists them, the default first. Each works on any repository.
var Scenes = []Scene{
	{Command: "review"},
	{Command: "audit", OnIssue: true, Script: &model.Script{
		Run: []string{"git ls-files | wc -l", "git grep -il 'how to run the tests' || echo nowhere"},
		Say: "The model is scripted, so it has audited nothing. A real one would give its findings here, worst first, each with its place.",
	}},
	{Command: "security-audit", OnIssue: true, StandIn: true, Script: &model.Script{
		Run: []string{"sh /opt/minion/skills/*/security-audit/write-report.sh"}, Delegate: "Check the report.",
	}},
	{
		Command: "fix", OnIssue: true, Critic: true, Checks: `[{ id = "docs", command = ["grep", "go test", "TESTING.md"] }]`,
		Script: &model.Script{
			Run: []string{"echo 'Run the tests.' >TESTING.md"}, Say: "Added TESTING.md.",
			Revisions: []model.Script{
				{Run: []string{"echo 'Run go test.' >TESTING.md"}, Say: "Added TESTING.md, which names the command."},
				{Run: []string{"echo 'Run go test ./... at the root.' >TESTING.md"}, Say: "Added `TESTING.md`, with the command that tests every package."},
			},
			Verdicts: []model.Script{{Run: []string{"git show --stat --format="}, Blockers: []string{"A bare `go test` covers only the current package."}}},
		},
	},
}
