package policy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

const maxGuidanceBytes = 32 << 10

// render chains a hook's policies: each is shown what the one before it left.
// One that fails changes nothing. The result is the last answer that was not
// the default.
func (r *Registry) render(id job.ID, policies []job.Policy, hook abi.Hook, start string, document func(abi.Rendering) json.RawMessage) abi.Rendering {
	so := abi.Rendering{Action: abi.Default, Value: start}
	for _, p := range policies {
		if !slices.Contains(p.Hooks, hook) {
			continue
		}
		o := r.call(p, hook, document(so))
		if o.Err != nil && r.home != nil {
			r.home.Log.Warn("a policy failed, so its text is not used", "job", id, "policy", p.Name, "hook", hook)
			r.home.Journal.Note(id, "policy", fmt.Sprintf("%s: the policy %s failed, so its text is not used: %s", hook, p.Name, o.Failure()))
		}
		switch answer := o.Rendering(); answer.Action {
		case abi.Hide:
			return answer
		case abi.Text:
			so = abi.Rendering{Action: abi.Text, Value: answer.Value, Style: cmp.Or(answer.Style, so.Style)}
		}
	}
	return so
}

// Guidance is what a job's policies add to a prompt.
func (r *Registry) Guidance(j job.Job, role job.Role) string {
	return text.Clip(r.render(j.ID, j.Policies, abi.RenderGuidance, "", func(so abi.Rendering) json.RawMessage {
		return encode(abi.GuidanceInput{Common: common(abi.RenderGuidance, Describe(j.Spec)), Guidance: abi.Guidance{Role: string(role), Text: so.Value}})
	}).Value, maxGuidanceBytes)
}

// Reply is a job's policies' version of its body, or "" if they leave it. It is not inert.
func (r *Registry) Reply(j job.Job, body string) string {
	kind := "comment"
	if j.Action == request.Review {
		kind = "review"
	}
	rendered := r.render(j.ID, j.Policies, abi.RenderReply, body, func(so abi.Rendering) json.RawMessage {
		return encode(abi.ReplyInput{Common: common(abi.RenderReply, Describe(j.Spec)), Reply: abi.Reply{Kind: kind, Body: so.Value, Result: result(j)}})
	})
	if rendered.Action == abi.Default {
		return ""
	}
	return rendered.Value
}

// Event is the current policies' version of a line, and whether it is to be shown.
func (r *Registry) Event(asked abi.Request, line journal.Line) (journal.Line, bool) {
	rendered := r.render(0, r.Current(), abi.RenderEvent, line.Text, func(so abi.Rendering) json.RawMessage {
		return encode(abi.EventInput{Common: common(abi.RenderEvent, asked), Event: abi.Event{Kind: line.Kind, Text: so.Value, Style: so.Style}})
	})
	if rendered.Action == abi.Text {
		line.Text, line.Style = rendered.Value, cmp.Or(rendered.Style, abi.Plain)
	}
	return line, rendered.Action != abi.Hide
}
