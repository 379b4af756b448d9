package publish

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/inert"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/text"
)

// heading is the engine's own account of a result. No policy can reword it.
func heading(j job.Job, l layout) string {
	r := j.Result
	account := fmt.Sprintf("Examined %s.", r.Commit)
	if j.Action == request.Review {
		account = reviewHeading(*r)
	} else if j.Action.Edits() {
		account = fixHeading(j, l.fork)
	}
	parts := []string{marker(j, result) + "\n" + account}
	if l.head != "" && l.head != r.Commit {
		parts = append(parts, fmt.Sprintf("**Note:** This is about an older commit: the pull request has moved on to %s.", l.head))
	}
	if len(r.Ignored) > 0 {
		parts = append(parts, "**Note:** The model also wrote files that Git ignores, which are not part of the change: "+paths(r.Ignored)+".")
	}
	for _, caveat := range r.Caveats {
		parts = append(parts, "**Note:** "+caveat)
	}
	return paragraphs(parts...)
}

func reviewHeading(r job.Result) string {
	reviewed := "Reviewed " + r.Commit
	if r.Since != "" && r.Since != r.Commit {
		reviewed += ", for what has changed since " + r.Since
	}
	if len(r.Earlier) == 0 {
		return fmt.Sprintf("%s: %s.", reviewed, tally(r.Findings, "finding"))
	}
	open := r.StillOpen()
	counts := []string{tally(r.Findings, "new finding")}
	if len(open) > 0 {
		counts = []string{fmt.Sprintf("%s still open (%s)", text.Count(len(open), "earlier finding"), bySeverity(open)), counts[0]}
	}
	if n := len(r.Earlier) - len(open); n > 0 {
		counts = append(counts, text.Count(n, "earlier finding")+" fixed")
	}
	return fmt.Sprintf("%s: %s.", reviewed, strings.Join(counts, "; "))
}

// tally is "3 findings (1 high, 2 low)".
func tally(findings []job.Finding, noun string) string {
	if len(findings) == 0 {
		return "no " + noun + "s"
	}
	return fmt.Sprintf("%s (%s)", text.Count(len(findings), noun), bySeverity(findings))
}

// bySeverity takes findings worst first.
func bySeverity(findings []job.Finding) string {
	var counts []string
	for len(findings) > 0 {
		n := 1
		for n < len(findings) && findings[n].Severity == findings[0].Severity {
			n++
		}
		counts = append(counts, fmt.Sprintf("%d %s", n, findings[0].Severity))
		findings = findings[n:]
	}
	return strings.Join(counts, ", ")
}

func fixHeading(j job.Job, fork string) string {
	r := j.Result
	if r.Patch == nil {
		return fmt.Sprintf("No change was made to %s.", r.Commit)
	}
	var warning string
	if len(r.TestChanges) > 0 {
		warning = "**This changes tests or their configuration,** so read that part before you trust a check: " + paths(r.TestChanges) + "."
	}
	var changed []string
	for _, f := range r.Patch.Net() {
		changed = append(changed, string(f.Path))
	}
	bot, _, _ := strings.Cut(fork, "/")
	pushed := fmt.Sprintf("Pushed %s to %s, on top of %s: %s changed (%s).",
		r.Patch.Commit, inert.Code(bot+":"+j.Branch()), r.Commit, text.Count(len(changed), "file"), paths(changed))
	evidence := checksRun(r.Checks)
	if j.Delivery != nil {
		evidence = paragraphs(tasks(j), wholeBranch(j))
	}
	return paragraphs(warning, pushed+" "+howToTake(j, fork), evidence)
}

// howToTake links to a fix, and says how to make it part of the repository.
func howToTake(j job.Job, fork string) string {
	commit, thread, repository := j.Result.Patch, j.Request.Thread, j.Request.Repository
	compare := func(base string) string {
		base = strings.ReplaceAll(url.QueryEscape(base), "%2F", "/")
		return fmt.Sprintf("%s/compare/%s...%s:%s", repository.URL, base, strings.Replace(fork, "/", ":", 1), j.Branch())
	}
	if j.Action == request.Address {
		host := strings.TrimSuffix(repository.URL, "/"+repository.Name)
		take := fmt.Sprintf("git fetch %s/%s.git %s && git cherry-pick %s", host, fork, j.Branch(), commit.Commit)
		return paragraphs(fmt.Sprintf("[Read it](%s), and take it with:", compare(j.Result.Commit)), inert.Block("sh", take))
	}
	subject, _, _ := strings.Cut(commit.Message, "\n")
	if j.Delivery != nil {
		subject = fmt.Sprintf("Resolve issue %d", thread.Number)
	}
	return fmt.Sprintf("[Read it, and open a pull request](%s?%s).", compare(thread.BaseBranch), url.Values{
		"quick_pull": {"1"},
		"title":      {subject},
		"body":       {fmt.Sprintf("Closes #%d.\n\nA model wrote %s, so read it with care.", thread.Number, commit.Commit)},
	}.Encode())
}

const maxNamedPaths = 20

// paths names the first few of some files.
func paths(all []string) string {
	var named []string
	for _, path := range all[:min(len(all), maxNamedPaths)] {
		named = append(named, inert.Code(text.Line(path, 200)))
	}
	if more := len(all) - len(named); more > 0 {
		named = append(named, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(named, ", ")
}

func checksRun(checks []job.CheckResult) string {
	if len(checks) == 0 {
		return "No checks are configured, so none ran."
	}
	var ids []string
	for _, check := range checks {
		ids = append(ids, inert.Code(check.ID))
	}
	return "Checks that passed on it: " + strings.Join(ids, ", ") + "."
}
