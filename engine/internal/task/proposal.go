package task

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/schema"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// A proposal is an answer that has been checked against its form, by member.
type proposal map[string]json.RawMessage

// take decodes a member and removes it.
func take[T any](p proposal, field string) (value T) {
	_ = json.Unmarshal(p[field], &value) // it has been checked, or is not there
	delete(p, field)
	return value
}

func (p proposal) String() string {
	encoded, _ := json.MarshalIndent(p, "", " ") // it has been decoded
	return string(encoded)
}

// form returns what an answer is checked against, and what the provider is given.
func (r *run) form() (f form, given json.RawMessage) {
	f = r.action.form()
	for _, member := range []struct {
		field  string
		wanted bool
	}{
		{earlierField, len(r.earlier()) > 0}, {threadsField, len(r.Evidence.Threads) > 0}, {questionField, r.Delivery != nil},
		{messageField, r.Fix != nil}, {refutationsField, r.Critic != nil}, {retrospectiveField, r.Retrospective},
	} {
		if member.wanted {
			f = f.with(member.field)
		}
	}
	if r.output == nil {
		return f, f.source
	}
	// An output that is wrong gets another round, so the form lets any pass.
	return f.withSchema(outputField, "true"), addMember(f.source, outputField, r.outputShape())
}

// outputShape has the output sent as text if a provider could not take its schema.
func (r *run) outputShape() string {
	whole := r.output.Files[schema.Output]
	described, _ := json.Marshal("JSON text that fits this schema: " + gjson.GetBytes(whole, "@ugly").Raw) // a string always encodes
	return cmp.Or(schema.Portable(whole), fmt.Sprintf(`{"type":"string","description":%s}`, described))
}

// propose is the main model's part of a round, and the checks on what it proposes.
func (r *run) propose(ctx context.Context) (_ grade, err error) {
	if r.round == 1 && r.isFinalStage() { // what has been delivered is the proposal
		return r.check(ctx)
	}
	form, given := r.form()
	q := Question{Role: job.Main, Resume: r.spoke, Schema: given}
	if r.round > 1 {
		q.Prompt = r.revisionPrompt()
	}
	if revision := q.Prompt; !r.spoke {
		if q.Prompt, err = r.fitted(func(withDiff bool) string { return r.mainPrompt(withDiff) + revision }); err != nil {
			return 0, err
		}
	}
	r.spoke, r.feedback = true, nil
	answer, err := r.bench.Ask(ctx, q)
	if err == nil {
		err = r.adopt(ctx, form, answer)
	}
	if fault := correctable(err); fault != nil {
		return r.sendBack(fault)
	} else if err != nil {
		return 0, err
	}
	r.unusable = nil
	return r.check(ctx)
}

// adopt makes an answer the result, unless it cannot be used.
func (r *run) adopt(ctx context.Context, f form, answer []byte) error {
	p, err := read[proposal](f, answer)
	if err != nil {
		return err
	}
	refutation := take[string](p, refutationsField)
	if len(r.critiques) > 0 && strings.TrimSpace(refutation) != "" { // before the critic has spoken there is nothing to refute
		r.refutations = append(r.refutations, text.Clip(refutation, maxFeedbackBytes/2))
		r.bench.Note("refutation", refutation)
	}
	if err := r.accept(ctx, p); err != nil {
		return err
	}
	if r.Critic != nil { // otherwise publishing finds it, and the result is kept
		if err := r.bench.Secretless(ctx, refutation+r.result.Written()); err != nil {
			return err
		}
	}
	return r.keepPrivate(ctx)
}

const maxRemark = 2000

// accept makes a proposal the result.
func (r *run) accept(ctx context.Context, p proposal) (err error) {
	retrospective := take[*job.Retrospective](p, retrospectiveField)
	if question := strings.TrimSpace(take[string](p, questionField)); question != "" {
		return r.ask(ctx, question)
	}
	r.answer = p.String()
	r.message = take[string](p, messageField)
	output, earlier, threads := take[json.RawMessage](p, outputField), take[[]earlierStatus](p, earlierField), take[[]threadOutcome](p, threadsField)
	if r.result, err = r.action.read(ctx, r, []byte(p.String())); err != nil {
		return err
	}
	if r.result.Retrospective = retrospective; retrospective != nil {
		*retrospective = job.Retrospective{Worked: text.Clip(retrospective.Worked, maxRemark), Confused: text.Clip(retrospective.Confused, maxRemark), Wish: text.Clip(retrospective.Wish, maxRemark)}
	}
	switch r.Action {
	case request.Review:
		r.settleReview(ctx, earlier)
	case request.Address:
		r.settleThreads(threads)
	}
	if r.output != nil {
		r.result.Output, err = r.checkOutput(output)
	}
	return err
}

const maxOutputBytes = 256 << 10

// checkOutput returns the document in the one spelling that was checked.
func (r *run) checkOutput(output json.RawMessage) (json.RawMessage, error) {
	if carried := gjson.ParseBytes(output); carried.Type == gjson.String && schema.Portable(r.output.Files[schema.Output]) == "" {
		output = json.RawMessage(carried.Str)
	}
	if len(output) > maxOutputBytes {
		return nil, job.Fail(job.BadAnswer, "the output is over %d KiB", maxOutputBytes>>10)
	}
	if faults := r.output.Check(output); faults != nil {
		return nil, job.Fail(job.BadAnswer, "the output breaks the agent's schema: %s", text.Line(fmt.Sprint(faults), maxRemark))
	}
	value, _ := jsonschema.UnmarshalJSON(bytes.NewReader(output)) // it has just been read
	output, _ = json.Marshal(value)
	return output, nil
}

// followUp puts the operator's message to an earlier job's conversation.
func (r *run) followUp(ctx context.Context) (job.Result, error) {
	if candidate := r.Local.Candidate; candidate != nil {
		if err := r.bench.Advance(ctx, candidate); err != nil {
			return job.Result{}, err
		}
	}
	var p prompt
	p.say("Your task is over, and the operator has a further message. The checkout has any change of yours as HEAD, and further edits are not kept. " +
		"Answer in the given schema; only the operator reads that.")
	p.say("%s", text.Visible(r.Request.Notes))
	result := job.Result{Findings: []job.Finding{}}
	q := Question{Role: job.Main, Resume: true, Prompt: p.String(), Schema: proseForm().source}
	err := r.askUntilUsable(ctx, q, func(answer []byte) (err error) {
		if r.Request.Notes != "" { // with no message, a person has used the CLI's own interface
			result, err = proseResult(ctx, r, answer)
		}
		return err
	})
	result.Commit, result.Changes, result.Caveats = r.change.Head, []abi.Change{}, []string{}
	return result, err
}
