package task

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/text"
)

const maxSubjectBytes, maxMessageBytes = 120, 4000

// commitMessage is the model's, made safe, with the request's key as its one trailer.
func (r *run) commitMessage() string {
	subject, body, _ := strings.Cut(safeMessage(r.message), "\n")
	if r.Delivery != nil && r.Local != nil && !r.isFinalStage() { // the list is the user's own
		subject = text.Line(r.Delivery.Tasks[r.stage].Text, 72)
	}
	parts := []string{cmp.Or(text.Line(subject, maxSubjectBytes), r.plainSubject())}
	if body = strings.Trim(body, "\n"); body != "" {
		parts = append(parts, body)
	}
	return strings.Join(append(parts, "Minion-Request: "+r.Request.Key()+"\n"), "\n\n")
}

// plainSubject stands in for a subject that the model has not given.
func (r *run) plainSubject() string {
	switch number := r.Request.Thread.Number; {
	case r.isFinalStage():
		return "Repair what the final review found"
	case r.Local != nil:
		return "Propose a change"
	case r.Delivery != nil:
		return fmt.Sprintf("Deliver task %d of issue %d", r.stage+1, number)
	case r.Action == request.Address:
		return fmt.Sprint("Address the review of pull request ", number)
	default:
		return fmt.Sprint("Propose a change for issue ", number)
	}
}

// messageHazards are what GitHub, Git or a CI service acts on in a commit message, each with a harmless spelling.
var messageHazards = []struct {
	pattern  *regexp.Regexp
	harmless string
}{
	{regexp.MustCompile(`(?i)(#|\bGH-)(\d)`), "$1 $2"},                                      // a reference, which can close an issue
	{regexp.MustCompile(`(?i)(://|\bwww\.|\bgithub\.com)`), "$1 "},                          // a link, which can do the same
	{regexp.MustCompile(`\B@(\w)`), "@ $1"},                                                 // a mention
	{regexp.MustCompile(`(?i)\[(\s*(?:skip[ _-]\w+|\w+[ _-]skip|no[ _-]ci)\s*)\]`), "($1)"}, // [skip ci]
	{regexp.MustCompile(`(?im)^([ \t]*[\w-]+)-(by|checks|request|id|change):`), "$1 $2:"},   // a trailer
	{regexp.MustCompile(`(?i)^(fixup|squash|amend)!`), "$1"},                                // an order to git rebase
	{regexp.MustCompile(`(?m)^(---|diff -|Index: )`), " $1"},                                // the start of a patch, to git am
}

// safeMessage returns a model's commit message as text that nothing acts on.
func safeMessage(message string) string {
	message = text.Visible(text.Clip(strings.TrimSpace(message), maxMessageBytes))
	subject, body, _ := strings.Cut(message, "\n")
	message = strings.Join(strings.Fields(subject), " ") + "\n" + body
	for _, hazard := range messageHazards {
		message = hazard.pattern.ReplaceAllString(message, hazard.harmless)
	}
	return message
}
