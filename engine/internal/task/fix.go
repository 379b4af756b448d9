package task

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

const maxShownDiff = 256 << 10

// fixResult freezes what the model has left in the checkout.
func fixResult(ctx context.Context, r *run, answer []byte) (job.Result, error) {
	result, unusable := proseResult(ctx, r, answer)
	edits, err := r.bench.Collect(ctx, *r.Fix)
	if err != nil {
		return job.Result{}, err
	}
	if err := r.validate(r.below, edits.Files); err != nil {
		return job.Result{}, err
	}
	files, err := r.change.AsAdded(ctx, r.below, edits.Files)
	if err != nil {
		return job.Result{}, err
	}
	result.Ignored = edits.Ignored
	if err := r.mentionIgnored(edits.Ignored); err != nil {
		return job.Result{}, err
	}
	if files = r.withTick(files); len(files) == 0 && unusable != nil {
		return job.Result{}, unusable
	}
	if len(files) == 0 && (r.Delivery == nil || r.isFinalStage()) { // a task that needs no change still gets its commit
		err = r.stageCandidate(ctx, &result, r.below)
		return result, err
	}
	patch := r.below.Then(job.Patch{Author: r.Fix.Author, At: r.AcceptedAt, Files: files, Message: r.commitMessage()})
	if err := r.stageCandidate(ctx, &result, patch); err != nil {
		return job.Result{}, err
	}
	r.bench.Note("candidate", fmt.Sprintf("candidate %.12s changes %s", patch.Commit, text.Count(len(files), "file")))
	r.bench.Note("edit", result.Diff)
	return result, nil
}

// mentionIgnored sends a change back, once, if the model has written files that the change will lack.
func (r *run) mentionIgnored(ignored []string) error {
	if len(ignored) == 0 || r.toldOfIgnored || r.round > r.Limits.MaxRounds { // a spare round may be the last
		return nil
	}
	r.toldOfIgnored = true
	fault := job.Fail(job.BadChange, "it lacks these files of yours, since Git ignores them. "+
		"If it needs one, move that or change .gitignore. Otherwise remove them, or just answer again")
	fault.Excerpt = strings.Join(ignored, "\n")
	return fault
}

func (r *run) validate(below *job.Patch, files []job.File) error {
	if below == nil {
		return r.change.Validate(files, *r.Fix)
	}
	total := 0
	for _, commit := range below.Then(job.Patch{Files: files}).Commits() {
		for _, f := range commit.Files {
			total += len(f.Data)
		}
	}
	if total > r.Fix.MaxFileBytes() {
		return job.Refuse(job.BadChange, "the files of its commits together have over %d MiB", r.Fix.MaxFileBytes()>>20)
	}
	return r.change.After(below).Validate(files, *r.Fix)
}

// stageCandidate makes the commit of a patch, which may be nil, and describes it in a result.
func (r *run) stageCandidate(ctx context.Context, result *job.Result, patch *job.Patch) error {
	result.Patch, result.Changes = patch, []abi.Change{}
	if patch == nil {
		return nil
	}
	staged, err := r.change.Stage(ctx, *patch)
	if err != nil {
		return err
	}
	defer staged.Close()
	if err := staged.CheckSize(ctx, r.Fix.MaxBytes); err != nil {
		return err
	}
	patch.Commit = staged.Commit
	result.Diff, _ = staged.Diff(ctx, maxShownDiff) // it is only for show, and the change has been paid for
	result.TestChanges = testChanges(patch.Net(), *r.Fix)
	for _, f := range patch.Net() {
		status := "modified"
		if f.Mode == "" {
			status = "deleted"
		} else if f.OldMode == "" {
			status = "added"
		}
		result.Changes = append(result.Changes, abi.Change{Path: string(f.Path), OldPath: string(f.Path), Status: status, Bytes: int64(len(f.Data))})
	}
	return nil
}

// sameFiles reports whether two patches, either of which may be nil, give the same tree.
func sameFiles(a, b *job.Patch) bool {
	return slices.EqualFunc(a.Net(), b.Net(), func(x, y job.File) bool {
		return bytes.Equal(x.Path, y.Path) && x.Mode == y.Mode && bytes.Equal(x.Data, y.Data)
	})
}
