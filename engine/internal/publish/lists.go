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

// stillOpen lists the earlier findings that are not fixed, worst first. None is posted in full again.
func stillOpen(j job.Job) (items []string) {
	for _, f := range j.Result.StillOpen() {
		items = append(items, fmt.Sprintf("- **%s, %s:** %s", capitalized(f.Severity), link(j, "still open", f.ReviewURL), inBrief(j, f)))
	}
	return items
}

// fixed lists the earlier findings that are.
func fixed(j job.Job) (items []string) {
	for _, e := range j.Result.Earlier {
		if e.Fixed {
			items = append(items, "- **Fixed:** "+inBrief(j, e.Finding))
		}
	}
	return items
}

// inBrief is a finding's title and file.
func inBrief(j job.Job, f job.Finding) string {
	brief := inert.Line(text.Line(f.Title, 150), j.Request.Repository.URL)
	if f.Place.Path != "" {
		brief += " (" + inert.Code(text.Line(f.Place.Path, 100)) + ")"
	}
	return brief
}

// threads says what became of each review thread, and which checks the model was shown.
func threads(j job.Job) (items []string) {
	for i, t := range j.Result.Threads {
		name, place := link(j, fmt.Sprint("Thread ", i+1), t.URL), "the change as a whole"
		if t.Place.Path != "" {
			place = inert.Code(text.Line(t.Place.String(), 150))
		}
		items = append(items, strings.TrimSpace(fmt.Sprintf("- %s, on %s: **%s**. %s", name, place, t.Outcome, inert.Line(t.Note, j.Request.Repository.URL))))
	}
	for _, name := range j.Result.FailedChecks {
		items = append(items, "- The model read the failure of "+inert.Code(name)+". That check has not run on its change.")
	}
	return items
}

// link leads to a post in the job's pull request. Of the post's URL it uses the anchor alone.
func link(j job.Job, label, postURL string) string {
	if _, anchor, _ := strings.Cut(postURL, "#"); isAnchor(anchor) {
		return fmt.Sprintf("[%s](%s/pull/%d#%s)", label, j.Request.Repository.URL, j.Request.Thread.Number, anchor)
	}
	return label
}

var isAnchor = regexp.MustCompile(`^[\w-]+$`).MatchString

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
