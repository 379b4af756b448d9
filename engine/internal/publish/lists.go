package publish

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/inert"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// earlierFindings names each in a line. None is posted in full again.
func earlierFindings(j job.Job) string {
	var lines []string
	for _, e := range j.Result.Earlier {
		line := map[bool]string{true: "- **Fixed:** ", false: "- **Still open:** "}[e.Fixed] + inert.Line(text.Line(e.Title, 150), j.Request.Repository.URL)
		if e.Place.Path != "" {
			line += " (" + inert.Code(text.Line(e.Place.Path, 100)) + ")"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// threads says what became of each review thread, and which checks the model was shown.
func threads(j job.Job) string {
	var lines []string
	repository := j.Request.Repository.URL
	for i, t := range j.Result.Threads {
		name := fmt.Sprint("Thread ", i+1)
		if _, anchor, _ := strings.Cut(t.URL, "#"); isAnchor(anchor) {
			name = fmt.Sprintf("[%s](%s/pull/%d#%s)", name, repository, j.Request.Thread.Number, anchor)
		}
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("- %s, on %s: **%s**. %s", name, inert.Code(text.Line(t.Place.String(), 150)), t.Outcome, inert.Line(t.Note, repository))))
	}
	for _, name := range j.Result.FailedChecks {
		lines = append(lines, "- The model read the failure of "+inert.Code(name)+". That check has not run on its change.")
	}
	return strings.Join(lines, "\n")
}

var isAnchor = regexp.MustCompile(`^\w+$`).MatchString

func evidence(checks []job.CheckResult, verdicts []abi.Verdict) string {
	return fmt.Sprintf("%s Its review found no blocker in round %d.", checksRun(checks), verdicts[len(verdicts)-1].Round)
}

// tasks lists a delivery's, each finished one with its commit and its evidence.
func tasks(j job.Job) string {
	var lines []string
	for i, task := range j.Delivery.Tasks {
		state := "not done."
		if i < len(j.Delivered) {
			done := j.Delivered[i]
			state = done.Patch.Commit + ". " + evidence(done.Checks, done.Verdicts)
			if len(done.Patch.Files) == 0 {
				state += " It needed no change."
			}
		}
		lines = append(lines, fmt.Sprintf("%d. %s — %s", i+1, inert.Code(text.Line(task.Text, 200)), state))
	}
	return strings.Join(lines, "\n")
}

func wholeBranch(j job.Job) string {
	subject := "The whole branch"
	if r := j.Result; len(r.Patch.Commits()) > len(j.Delivered) {
		subject += ", after the repair " + r.Patch.Commit
	}
	return "**" + subject + ".** " + evidence(j.Result.Checks, j.Result.Verdicts)
}

// progress is for the fixed reply of a delivery that has begun.
func progress(j job.Job) string {
	if j.Delivery == nil || (!j.Paid() && len(j.Delivered) == 0) {
		return ""
	}
	kept := "kept by the bot, not pushed"
	if j.Push.State != job.Unsent {
		kept = "kept by the bot"
	}
	return paragraphs(fmt.Sprintf("Finished, and %s: %d of %s.", kept, len(j.Delivered), text.Count(len(j.Delivery.Tasks), "task")), tasks(j),
		fmt.Sprintf("To go on, post %s again, with any answer or advice on the lines below it. Finished tasks are not done again, unless the list or %s has changed.",
			inert.Code(j.Request.Command), inert.Code(j.Request.Thread.BaseBranch)))
}
