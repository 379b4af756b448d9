package publish

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/inert"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/text"
)

// A layout is what the post of a result depends on, beside the job.
type layout struct {
	// inline holds the findings, by their index, that become line comments.
	inline []int
	// head is the pull request's head now; it is empty for an issue.
	head string
	// fork is the owner/name of the repository that a fix is pushed to.
	fork string
}

const (
	// noticeLength is kept free in each post for saying what was left out.
	noticeLength = 400
	// minFindingLength is the least room in which a shortened finding is worth reading.
	minFindingLength = 2000
	// maxSourceBytes is the most Markdown that is parsed at once. No more can fit in a post.
	maxSourceBytes = forge.MaxPostLength * utf8.UTFMax
)

// compose lays a result out, and leaves out what GitHub has no room for. It
// fails, for good, if the result holds a secret. No secret is ever in a sandbox, so that
// is a second line of defence: against one that was committed to the repository, for instance.
func compose(j job.Job, l layout, secrets []string) (post, error) {
	if err := job.Secretless(j.Result.Written(), secrets); err != nil {
		return post{}, err
	}
	p := post{heading: heading(j, l)}
	var others []job.Finding
	for i, f := range j.Result.Findings {
		if slices.Contains(l.inline, i) {
			p.notes = append(p.notes, lineNote(j, f))
		} else {
			others = append(others, f)
		}
	}
	body := page{repository: j.Request.Repository.URL, room: forge.MaxPostLength - noticeLength - length(p.heading)}
	body.addList(stillOpen(j))
	body.addAnswer(j.Result.Text, slices.Concat(threads(j), fixed(j)), others)
	if diff := privateDiff(j); job.Secretless(diff, secrets) == nil {
		body.add(diff)
	}
	if body.leftOut != nil {
		p.heading = paragraphs(p.heading, lengthNotice(j, body.leftOut...))
	}
	p.body = paragraphs(body.parts...)

	rendered := []string{p.text()}
	for _, note := range p.notes {
		rendered = append(rendered, note.Body)
	}
	return p, job.Secretless(strings.Join(rendered, "\n"), secrets)
}

func lengthNotice(j job.Job, leftOut ...string) string {
	return fmt.Sprintf("**Note:** Left out for length: %s. The bot's operator can read all of it with `minion jobs show %s`.", strings.Join(leftOut, "; "), j.ID)
}

// A page collects the paragraphs of a post for as long as they fit.
type page struct {
	repository string
	room       int // in characters
	parts      []string
	leftOut    []string // in words
}

// add reports whether there was room for a paragraph.
func (p *page) add(paragraph string) bool {
	needed := length(paragraph) + len("\n\n")
	if needed > p.room {
		return false
	}
	p.parts, p.room = append(p.parts, paragraph), p.room-needed
	return true
}

// addList adds the first items of a list, in no more than a quarter of the room.
func (p *page) addList(items []string) {
	kept, room := 0, p.room/4
	for ; kept < len(items) && length(items[kept]) < room; kept++ {
		room -= length(items[kept]) + 1
	}
	p.add(strings.Join(items[:kept], "\n"))
	if kept < len(items) {
		p.leftOut = append(p.leftOut, text.Count(len(items)-kept, "item")+" of a list")
	}
}

// addAnswer adds the model's text, a list, and the findings, which come worst first.
// If not all of that fits, the text gets half of the room at most.
func (p *page) addAnswer(answer string, list []string, findings []job.Finding) {
	rest := length(strings.Join(list, "\n"))
	for i := 0; i < len(findings) && rest < p.room; i++ {
		rest += length(inBody(findings[i], p.repository)) + len("\n\n")
	}
	shown, cut := shorten(answer, max(p.room/2, p.room-rest-10), func(s string) string { return inert.Markdown(s, p.repository) })
	p.add(shown)
	if cut {
		p.leftOut = append(p.leftOut, "the end of the answer")
	}
	p.addList(list)
	p.addFindings(findings)
}

func (p *page) addFindings(findings []job.Finding) {
	shortened := 0
	for len(findings) > 0 {
		if f := findings[0]; !p.add(inBody(f, p.repository)) {
			if p.room/2 < minFindingLength {
				break
			}
			p.add(shortFinding(f, p.room/2, func(f job.Finding) string { return inBody(f, p.repository) }))
			shortened++
		}
		findings = findings[1:]
	}
	if shortened > 0 {
		p.leftOut = append(p.leftOut, "the end of "+text.Count(shortened, "finding"))
	}
	if len(findings) > 0 {
		p.leftOut = append(p.leftOut, tally(findings, "finding"))
	}
}

// shorten renders as much of the start of source as fits in room characters.
func shorten(source string, room int, render func(string) string) (shown string, cut bool) {
	keep := min(len(source), max(0, room)*utf8.UTFMax)
	for {
		shown = render(text.Clip(source, keep))
		if length(shown) <= room || keep == 0 {
			return shown, keep < len(source)
		}
		keep = max(0, min(keep*room/length(shown), keep*99/100)) // escaping makes text longer by a factor
	}
}

// shortFinding renders a finding without its suggestion, and with as much of its body as fits in room characters.
func shortFinding(f job.Finding, room int, render func(job.Finding) string) string {
	f.Title, f.Place.Path, f.Suggestion = text.Line(f.Title, 200), text.Clip(f.Place.Path, 200), nil
	shown, _ := shorten(f.Body, room, func(body string) string {
		f.Body = body
		return render(f)
	})
	return shown
}

func lineNote(j job.Job, f job.Finding) forge.LineNote {
	render := func(f job.Finding) string { return onItsLines(f, j.Request.Repository.URL) }
	body := render(f)
	if length(body) > forge.MaxPostLength {
		body = paragraphs(shortFinding(f, forge.MaxPostLength-noticeLength, render), lengthNotice(j, "the end of this finding"))
	}
	return forge.LineNote{Path: f.Place.Path, First: f.Place.First, Last: f.Place.Last, Removed: f.Place.Removed, Body: body}
}

// onItsLines renders a finding as a line comment.
func onItsLines(f job.Finding, repository string) string {
	suggestion := suggested(f)
	if f.Suggestion != nil && !f.Place.Removed && inert.CanSuggest(*f.Suggestion) {
		suggestion = inert.Suggestion(*f.Suggestion)
	}
	return paragraphs(title(f, repository), inert.Markdown(text.Clip(f.Body, maxSourceBytes), repository), suggestion)
}

// inBody renders a finding for the body of a post, with its place.
func inBody(f job.Finding, repository string) string {
	heading := title(f, repository)
	if f.Place.Path != "" {
		heading += "\n" + inert.Code(f.Place.String())
	}
	return paragraphs("___", heading, inert.Markdown(text.Clip(f.Body, maxSourceBytes), repository), suggested(f))
}

func title(f job.Finding, repository string) string {
	return "**" + capitalized(f.Severity) + ":** " + inert.Line(text.Clip(f.Title, maxSourceBytes), repository)
}

func capitalized(s job.Severity) string { return strings.ToUpper(string(s[:1])) + string(s[1:]) }

// suggested shows a finding's suggestion as plain code.
func suggested(f job.Finding) string {
	if f.Suggestion == nil || *f.Suggestion == "" {
		return ""
	}
	return "Suggested:\n\n" + inert.Block("", *f.Suggestion)
}

// privateDiff shows a fix for a private repository, not all of whose writers can read the bot's fork.
func privateDiff(j job.Job) string {
	if !j.Request.Repository.Private || j.Result.Diff == "" {
		return ""
	}
	return paragraphs("<details><summary>The change, in case you cannot open the bot's fork</summary>", inert.Block("diff", j.Result.Diff), "</details>")
}
