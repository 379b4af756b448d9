package task

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/audit"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/text"
)

// The summary has to fit in one post, whatever the report holds.
const maxListed, maxTitleBytes, maxDetailBytes = 15, 200, 600

func (r *run) validators(ctx context.Context, report job.Report) error {
	i := slices.IndexFunc(r.Skills, job.Skill.Audits)
	if i < 0 {
		return errors.New("the job has no skill with validators")
	}
	return r.bench.Validate(ctx, r.Skills[i], report)
}

// proveValidators finds out before anything is paid that they cannot run.
func proveValidators(ctx context.Context, r *run) error {
	empty := job.Report{}
	for _, v := range job.Validators {
		empty[v.File] = []byte("[]")
	}
	if err := r.validators(ctx, empty); err != nil {
		return fmt.Errorf("the skill's validators refuse an empty report: %w; a sandbox needs Node 20.7 or later", err)
	}
	return nil
}

func (r *run) auditTerms(p *prompt, role job.Role) {
	if role != job.Main {
		p.say("The work is the report in %s. What is published is a summary of its findings.json.", job.ReportPath)
		return
	}
	p.say("Write these files in %s, each under %d MiB: %s. Use the standard profile and independent sub-agents, all on your own model. "+
		"Read the source, and run none of it; a claim that needs a run is needs_validation. Cite paths from the repository's root, never as . or with a final slash. "+
		"In run-metadata.json, source_ref is %s and target is %s@%[4]s. If you cannot finish, set run_status to incomplete and say why. "+
		"Run the skill's validators before you answer.",
		job.ReportPath, audit.MaxFileBytes>>20, strings.Join(audit.Files, ", "), r.change.Head, r.Request.Repository.Name)
}

// auditResult uses the report's records alone, and none of its prose.
func auditResult(ctx context.Context, r *run, _ []byte) (job.Result, error) {
	files, err := r.bench.Report(ctx)
	if err != nil {
		return job.Result{}, job.Fail(job.BadReport, "%w", err)
	}
	report, err := audit.Validate(files, r.change.Head, func(path string) (int, bool, error) { return r.change.CountLines(ctx, path) })
	if err == nil && !report.Complete {
		return job.Result{}, job.Fail(job.PartialReport, "the report says: %s", text.Line(report.IncompleteReason, 500))
	} else if err == nil {
		err = r.validators(ctx, files)
	}
	switch {
	case err == nil:
		return summary(report), nil
	case ctx.Err() != nil:
		return job.Result{}, context.Cause(ctx)
	}
	return job.Result{}, job.Fail(job.BadReport, "%w", err)
}

func summary(report audit.Report) job.Result {
	var coverage []string
	for _, status := range slices.Sorted(maps.Keys(report.Coverage)) {
		coverage = append(coverage, fmt.Sprint(report.Coverage[status], " ", strings.ReplaceAll(status, "_", " ")))
	}
	if coverage == nil {
		coverage = []string{"none"}
	}
	result := job.Result{Findings: []job.Finding{}, Text: fmt.Sprintf(
		"Security audit: %d confirmed, %d in need of validation, %d rejected. Units of coverage: %s. These are the model's claims; the bot's operator has the full report.",
		len(report.Confirmed), len(report.NeedsValidation), report.Rejected, strings.Join(coverage, ", "))}
	all := slices.Concat(report.Confirmed, report.NeedsValidation)
	if len(all) > maxListed {
		result.Caveats, all = []string{fmt.Sprintf("Only the first %d of %d findings are listed.", maxListed, len(all))}, all[:maxListed]
	}
	for i, f := range all {
		listed := job.Finding{Severity: "unconfirmed", Title: text.Line(f.Title, maxTitleBytes), Body: text.Clip(f.Description, maxDetailBytes), Place: job.Place{Path: f.Path, First: f.Line}}
		if i < len(report.Confirmed) {
			listed.Severity = job.Severity(f.Severity)
			listed.Body += fmt.Sprintf("\n\nConfidence: %s. Remedy: %s", f.Confidence, text.Clip(f.Remediation, maxDetailBytes))
		}
		result.Findings = append(result.Findings, listed)
	}
	return result
}
