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
		{refutationsField, r.Critic != nil}, {retrospectiveField, r.Retrospective},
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

func (r *run) propose(ctx context.Context, round int) (_ grade, err error) {
	if round == 1 && r.isFinalStage() { // what has been delivered is the proposal
		return r.check(ctx)
	}
	form, given := r.form()
	q := Question{Role: job.Main, Resume: r.spoke, Schema: given}
	if round > 1 {
		q.Prompt = r.revisionPrompt(round)
	}
	if revision := q.Prompt; !r.spoke {
		if q.Prompt, err = r.fitted(func(withDiff bool) string { return r.mainPrompt(withDiff) + revision }); err != nil {
			return 0, err
		}
	}
	r.spoke, r.feedback = true, nil
	answer, err := r.bench.Ask(ctx, q)
	if err != nil {
		return 0, err
	}
	p, err := read[proposal](form, answer)
	if err != nil {
		return 0, err
	}
	refutation := take[string](p, refutationsField)
	if round > 1 && strings.TrimSpace(refutation) != "" { // the first has nothing to refute
		r.refutations = append(r.refutations, text.Clip(refutation, job.MaxBodyBytes))
		r.bench.Note("refutation", refutation)
	}
	if err := r.accept(ctx, p); err != nil {
		return 0, err
	}
	if r.Critic != nil { // otherwise publishing finds it, and the result is kept
		if err := r.bench.Secretless(ctx, refutation+r.result.Written()); err != nil {
			return 0, err
		}
	}
	if r.misfit != "" {
		r.bench.Note("notice", "the output breaks the agent's schema: "+r.misfit)
		r.feedback = []string{"The output breaks its schema: " + r.misfit}
		return blocked, nil
	}
	return r.check(ctx)
}

const maxRemark = 2000

// accept makes a proposal the result.
func (r *run) accept(ctx context.Context, p proposal) (err error) {
	retrospective := take[*job.Retrospective](p, retrospectiveField)
	if question := strings.TrimSpace(take[string](p, questionField)); question != "" {
		return r.ask(ctx, question)
	}
	r.answer = p.String()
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
		r.result.Output, r.misfit = r.checkOutput(output)
	}
	return nil
}

const maxOutputBytes = 256 << 10

// checkOutput returns the document in the one spelling that was checked.
func (r *run) checkOutput(output json.RawMessage) (_ json.RawMessage, misfit string) {
	if carried := gjson.ParseBytes(output); carried.Type == gjson.String && schema.Portable(r.output.Files[schema.Output]) == "" {
		output = json.RawMessage(carried.Str)
	}
	if len(output) > maxOutputBytes {
		return nil, fmt.Sprintf("it is over %d KiB", maxOutputBytes>>10)
	}
	if faults := r.output.Check(output); faults != nil {
		return nil, text.Line(fmt.Sprint(faults), maxRemark)
	}
	value, _ := jsonschema.UnmarshalJSON(bytes.NewReader(output)) // it has just been read
	output, _ = json.Marshal(value)
	return output, ""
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
	answer, err := r.bench.Ask(ctx, Question{Role: job.Main, Resume: true, Prompt: p.String(), Schema: proseForm().source})
	result := job.Result{Findings: []job.Finding{}}
	if err == nil && r.Request.Notes != "" { // with no message, a person has used the CLI's own interface
		result, err = proseResult(ctx, r, answer)
	}
	result.Commit, result.Changes, result.Caveats = r.change.Head, []abi.Change{}, []string{}
	return result, err
}
