package publish

import (
	"fmt"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/inert"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/text"
)

// maxReviewBytes also bounds the time that hostile Markdown takes to parse.
const maxReviewBytes = 3 * job.MaxBodyBytes

// A kind says what a post is. It stands in the marker.
type kind string

const (
	result  kind = "result"
	failure kind = "failure"
)

// marker opens every post. It is made from the request alone, so a store that
// was lost or restored still recognises the answer.
func marker(j job.Job, k kind) string {
	return fmt.Sprintf("<!-- minion:v1 %s %s -->", j.Request.Key(), k)
}

// A post is ready to be sent.
type post struct {
	heading string // the engine's: the marker, the commit line and the caveats
	body    string
	notes   []forge.LineNote
}

func (p post) text() string { return paragraphs(p.heading, p.body) }

// reworded gives the post a policy's body, which is trusted no more than the
// model's. If there is none, or it may not be posted, the post stays as it is.
func (p post) reworded(body, repository string, secrets []string) (post, error) {
	if err := permitted([]string{body}, secrets); err != nil || body == "" {
		return p, err
	}
	changed := p
	changed.body = inert.Markdown(body, repository)
	if err := permitted([]string{changed.text()}, secrets); err != nil {
		return p, err
	}
	return changed, nil
}

// fixedReply tells the requester why there is no result.
func fixedReply(j job.Job, secrets []string) post {
	r, outcome := j.Request, j.Outcome
	body := fmt.Sprintf("%s\n%s was not completed. %s", marker(j, failure), inert.Code(r.Command), outcome.Reason.Reply())
	if outcome.Note != "" && permitted([]string{outcome.Note}, secrets) == nil { // it may be a policy's
		body += "\n\n" + inert.Line(cause(*outcome), r.Repository.URL)
	}
	body = paragraphs(body, progress(j))
	if j.Push.State == job.Landed {
		body += fmt.Sprintf("\n\nBy then %s had been pushed to %s in the bot's fork.", j.Result.Patch.Commit, inert.Code(j.Branch()))
	}
	return post{heading: body + fmt.Sprintf("\n\nJob %s: %s (`%s`).", j.ID, outcome.Reason.State(), outcome.Reason)}
}

func cause(outcome job.Ended) string {
	if outcome.Reason == job.NeedsAnswer {
		return "Question: " + outcome.Note
	}
	return "Cause: " + strings.TrimRight(outcome.Note, ". \n") + "."
}

// compose lays a result out. It fails, for good, if that may not be posted.
func compose(j job.Job, bot string, secrets []string) (post, error) {
	r, repository := j.Result, j.Request.Repository.URL
	written := []string{r.Text}
	for _, f := range r.Findings {
		if written = append(written, f.Title, f.Body, f.Place.Path); f.Suggestion != nil {
			written = append(written, *f.Suggestion)
		}
	}
	if err := permitted(written, secrets); err != nil { // before any of it is parsed
		return post{}, err
	}
	if err := job.Secretless(r.Written(), secrets); err != nil {
		return post{}, err
	}
	var p post
	var unanchored []string
	for _, f := range r.Findings {
		if f.Anchored && !j.Publication.Plain {
			at := f.Place
			p.notes = append(p.notes, forge.LineNote{Path: at.Path, First: at.First, Last: at.Last, Removed: at.Removed, Body: finding(f, repository, true)})
		} else {
			unanchored = append(unanchored, "___", finding(f, repository, false))
		}
	}
	switch p.heading = marker(j, result) + "\n"; j.Action {
	case request.Review:
		p.heading += reviewHeading(*r)
	case request.Fix, request.Address, request.Deliver:
		p.heading += fixHeading(j, bot)
	default:
		p.heading += fmt.Sprintf("Examined %s.", r.Commit)
	}
	for _, caveat := range r.Caveats {
		p.heading = paragraphs(p.heading, "**Note:** "+caveat)
	}
	p.body = paragraphs(append([]string{inert.Markdown(r.Text, repository), earlierFindings(j), threads(j)}, unanchored...)...)
	rendered := []string{p.text()}
	for _, note := range p.notes {
		rendered = append(rendered, note.Body)
	}
	return p, permitted(rendered, secrets)
}

func paragraphs(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n")
}

func reviewHeading(r job.Result) string {
	heading := "Reviewed " + r.Commit
	if r.Since != "" && r.Since != r.Commit {
		heading += ", for what has changed since " + r.Since
	}
	found := tally(r.Findings)
	if len(r.Earlier) > 0 {
		open := len(r.Open()) - len(r.Findings)
		found = fmt.Sprintf("%s; of the earlier ones, %d fixed and %d still open", strings.Replace(found, " finding", " new finding", 1), len(r.Earlier)-open, open)
	}
	return heading + ": " + found + "."
}

// tally is "3 findings (1 high, 2 low)".
func tally(findings []job.Finding) string {
	if len(findings) == 0 {
		return "no findings"
	}
	counts := map[job.Severity]int{}
	for _, f := range findings {
		counts[f.Severity]++
	}
	var parts []string
	for _, severity := range job.Severities {
		if counts[severity] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[severity], severity))
		}
	}
	return fmt.Sprintf("%s (%s)", text.Count(len(findings), "finding"), strings.Join(parts, ", "))
}

func finding(f job.Finding, repository string, onItsLines bool) string {
	severity := strings.ToUpper(string(f.Severity[:1])) + string(f.Severity[1:])
	heading := "**" + severity + ":** " + inert.Line(f.Title, repository)
	if !onItsLines && f.Place.Path != "" {
		heading += "\n" + inert.Code(f.Place.String())
	}
	var suggestion string
	switch {
	case f.Suggestion == nil:
	case onItsLines && !f.Place.Removed && inert.CanSuggest(*f.Suggestion):
		suggestion = inert.Suggestion(*f.Suggestion)
	case *f.Suggestion != "":
		suggestion = "Suggested:\n\n" + inert.Block("", *f.Suggestion)
	}
	return paragraphs(heading, inert.Markdown(f.Body, repository), suggestion)
}

// permitted refuses texts that are too long, or that hold a secret. No secret
// is ever in a sandbox, so that is a second line of defence: against one that
// was committed to the repository, for instance.
func permitted(texts, secrets []string) error {
	total := 0
	for _, t := range texts {
		if total += len(t) + 16; len(t) > job.MaxBodyBytes || total > maxReviewBytes {
			return job.Refuse(job.AnswerTooLarge, "a post holds at most %d KiB, and a review with its line comments %d", job.MaxBodyBytes>>10, maxReviewBytes>>10)
		}
		if err := job.Secretless(t, secrets); err != nil {
			return err
		}
	}
	return nil
}
