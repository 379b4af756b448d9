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
	"github.com/minion-appliance/minion/policyhooks/abi"
)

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

func paragraphs(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n")
}

// length counts as GitHub does.
func length(s string) int { return utf8.RuneCountInString(s) }

// reworded gives the post a policy's body, which is trusted no more than the
// model's. If there is none, or it may not be posted, the post stays as it is.
func (p post) reworded(body, repository string, secrets []string) (post, error) {
	if body == "" {
		return p, nil
	}
	changed := p
	changed.body = inert.Markdown(body, repository)
	if length(changed.text()) > forge.MaxPostLength {
		return p, fmt.Errorf("a post holds at most %s characters", text.Number(forge.MaxPostLength))
	}
	if err := job.Secretless(body+"\n"+changed.body, secrets); err != nil {
		return p, err
	}
	return changed, nil
}

// fixedReply tells the requester why there is no result.
func fixedReply(j job.Job, secrets []string) string {
	r, outcome := j.Request, j.Outcome
	parts := []string{fmt.Sprintf("%s\n%s was not completed. %s", marker(j, failure), inert.Code(r.Command), outcome.Reason.Reply())}
	if outcome.Note != "" && job.Secretless(outcome.Note, secrets) == nil { // it may be a policy's
		parts = append(parts, inert.Line(cause(*outcome), r.Repository.URL))
	}
	// The excerpt may be the model's text, and a policy that judges such text sees no fixed reply.
	if outcome.Excerpt != "" && !j.Asks(abi.AdmitPublication) && job.Secretless(outcome.Excerpt, secrets) == nil {
		parts = append(parts, inert.Block("", outcome.Excerpt))
	}
	parts = append(parts, progress(j))
	if j.Push.State == job.Landed {
		parts = append(parts, fmt.Sprintf("By then %s had been pushed to %s in the bot's fork.", j.Result.Patch.Commit, inert.Code(j.Branch())))
	}
	return paragraphs(append(parts, fmt.Sprintf("Job %s: %s (`%s`).", j.ID, outcome.Reason.State(), outcome.Reason))...)
}

const maxCauseBytes = 4 << 10

func cause(outcome job.Ended) string {
	note := text.Clip(outcome.Note, maxCauseBytes)
	if outcome.Reason == job.NeedsAnswer {
		return "Question: " + note
	}
	return "Cause: " + strings.TrimRight(note, ". \n") + "."
}
