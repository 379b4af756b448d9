//go:build linux && live

package tests

import (
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-github/v66/github"
	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/expect"
)

// These tests spend money and post on GitHub. docs/code.md says what they need.

const task = "Add a file named ok that holds the word ok."

func needed(t *testing.T, variable string) string {
	t.Helper()
	value := os.Getenv(variable)
	if value == "" {
		t.Fatalf("%s is not set; see \"Live tests\" in docs/code.md", variable)
	}
	return value
}

// live runs a verb to its end, however long a real model takes.
func live(t *testing.T, args ...string) string {
	t.Helper()
	cmd := command(t, append(args, "--config", needed(t, "MINION_LIVE_CONFIG"))...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("minion %s: %v: %s", args[0], err, out)
	}
	return string(out)
}

func TestLiveProvider(t *testing.T) {
	repo := project(t)
	fixed := decode[engine.RunResult](t, live(t, "run", "fix", "--repo", repo, "--json", "--notes", task, "--check", "grep ok ok"))
	expect.Contains(t, gitIn(t, repo, "show", fixed.Branch+":ok"), "ok")
	expect.Equal(t, "tokens were counted in full", fixed.TotalTokens > 0 && !fixed.Usage.Incomplete, true)
	expect.Equal(t, "a review", decode[engine.RunResult](t, live(t, "run", "review", "--repo", repo, "--json")).State, "published")
}

func TestLiveGitHub(t *testing.T) {
	settings := map[string]string{}
	for _, s := range decode[[]engine.Setting](t, live(t, "config", "show", "--json")) {
		settings[s.Key] = gjson.ParseBytes(s.Value).Str
	}
	owner, name, _ := strings.Cut(settings["repositories[0].name"], "/")
	pull, err := strconv.Atoi(needed(t, "MINION_LIVE_PULL"))
	expect.NoError(t, err)
	writer := github.NewClient(nil).WithAuthToken(needed(t, "MINION_LIVE_WRITER_TOKEN"))
	writer.BaseURL, err = url.Parse(settings["github.api_url"])
	expect.NoError(t, err)
	live(t, "check")
	live(t, "once") // a new store starts here
	issue, _, err := writer.Issues.Create(t.Context(), owner, name, &github.IssueRequest{Title: new("A live test of minion"), Body: new("- [ ] " + task)})
	expect.NoError(t, err)

	for _, command := range []string{"review", "audit", "address", "fix", "deliver"} {
		thread, notes, edits := issue.GetNumber(), "Keep it short.", command != "review" && command != "audit"
		if command == "review" || command == "address" {
			thread = pull
		}
		if edits {
			notes = task
		}
		t.Run(command, func(t *testing.T) {
			asked, _, err := writer.Issues.CreateComment(t.Context(), owner, name, thread, &github.IssueComment{Body: new(fmt.Sprintf("@%s %s\n%s", settings["bot_login"], command, notes))})
			expect.NoError(t, err)
			var j engine.JobDetail
			for deadline := time.Now().Add(20 * time.Minute); j.SourceURL != asked.GetHTMLURL() || j.EndedAt.IsZero(); time.Sleep(time.Second) {
				if time.Now().After(deadline) {
					t.Fatalf("%s was not answered", asked.GetHTMLURL())
				}
				live(t, "once")
				for _, latest := range decode[[]engine.Job](t, live(t, "jobs", "list", "--json", "--limit", "1")) {
					j = decode[engine.JobDetail](t, live(t, "jobs", "show", latest.ID, "--json"))
				}
			}
			expect.Equal(t, "the job, "+j.Cause, j.State, "published")
			if t.Log(j.PostURL); edits {
				expect.Contains(t, j.Result.Diff, "+++ b/ok")
				branch := regexp.MustCompile(`minion/fix-[\w-]+`).FindString(fmt.Sprint(j.Timeline))
				ref, _, err := writer.Git.GetRef(t.Context(), settings["bot_login"], name, "heads/"+branch)
				expect.NoError(t, err)
				expect.Equal(t, "the fork's branch", ref.GetObject().GetSHA(), j.Result.Patch.Commit)
			}
		})
	}
}
