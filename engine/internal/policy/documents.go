package policy

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// Describe is a job's request as policies see it.
func Describe(spec job.Spec) abi.Request {
	r := spec.Request
	return abi.Request{
		Command: r.Command, Action: string(spec.Action), Notes: r.Notes,
		Repository: abi.Repository{ID: r.Repository.ID, Name: r.Repository.Name, Private: r.Repository.Private},
		Requester:  abi.Requester{ID: r.Requester.ID, Login: r.Requester.Login, Permission: string(r.Permission)},
		Thread: abi.Thread{
			Kind: string(r.Thread.Kind), Number: r.Thread.Number, Title: r.Thread.Title,
			Labels: append([]string{}, r.Thread.Labels...), FromFork: r.Thread.FromFork,
		},
	}
}

func common(hook abi.Hook, r abi.Request) abi.Common {
	return abi.Common{ABI: abi.Version, Hook: hook, Now: time.Now().UTC().Truncate(time.Second), Settings: json.RawMessage("{}"), Request: r}
}

func result(j job.Job) abi.Result {
	r := j.Result
	described := abi.Result{Commit: r.Commit, Text: r.Text, Findings: []abi.Finding{}, Changes: r.Changes, Caveats: r.Caveats, Output: r.Output, Tokens: j.Usage().Charge()}
	described.Checks, described.Verdicts = []abi.Check{}, append([]abi.Verdict{}, r.Verdicts...)
	for _, c := range r.Checks {
		described.Checks = append(described.Checks, abi.Check{ID: c.ID, Passed: c.Failure == ""})
	}
	for _, f := range r.Findings {
		described.Findings = append(described.Findings, abi.Finding{
			Severity: string(f.Severity), Title: f.Title, Body: f.Body, Path: f.Place.Path, Line: f.Place.Last, Inline: f.Anchored,
		})
	}
	return described
}

func limits(spec job.Spec, approved []job.Model) abi.Limits {
	l := abi.Limits{
		MaxRuntimeMinutes: int(spec.Limits.Runtime / time.Minute), JobTokens: spec.Limits.Tokens, CleanReviews: spec.Limits.CleanReviews,
		Model: spec.Main.Name, Effort: spec.Main.Effort, ApprovedModels: []abi.Model{},
	}
	for _, m := range approved {
		l.ApprovedModels = append(l.ApprovedModels, abi.Model{Model: m.Name, Effort: m.Effort})
	}
	return l
}

// encode gives null for a document that cannot be encoded, which every policy fails on.
func encode[D interface{ Start() abi.Common }](document D) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(document) != nil {
		return json.RawMessage("null")
	}
	return bytes.TrimSpace(out.Bytes())
}
