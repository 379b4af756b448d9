package task

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/text"
)

// hasCandidate reports whether there is a tree to check. A delivery always has one.
func (r *run) hasCandidate() bool { return r.result.Patch != nil || r.Delivery != nil }

// check runs every check, so that one revision can mend them all. A tree that has failed before ends the job.
func (r *run) check(ctx context.Context) (g grade, err error) {
	if !r.hasCandidate() {
		return approved, nil
	}
	if i := slices.IndexFunc(r.failed, func(before job.Result) bool { return sameFiles(before.Patch, r.result.Patch) }); i >= 0 {
		return 0, checksFailed(fmt.Sprintf("in round %d the model proposed the same change again, on which", r.round), r.failed[i].Checks)
	}
	for _, check := range r.Fix.Checks {
		r.bench.Note("check", "check "+check.ID+": "+strings.Join(check.Command, " "))
		outcome, err := r.bench.Check(ctx, r.result.Patch, check)
		if err != nil {
			return 0, err
		}
		r.result.Checks = append(r.result.Checks, outcome)
		if outcome.Failure == "" {
			r.bench.Note("check_passed", "check "+check.ID+" passed")
			continue
		}
		g = blocked
		r.bench.Note("check_failed", fmt.Sprintf("check %s failed: %s\n%s", check.ID, outcome.Failure, outcome.Excerpt()))
		r.feedback = append(r.feedback, fmt.Sprintf("The required check %s, %q in %s, failed: %s\n%s", check.ID, check.Command, check.Dir, outcome.Failure, outcome.Output))
	}
	if g == blocked {
		r.failed = append(r.failed, r.result)
	}
	return g, nil
}

// checksFailed is the fault that ends a job, with the output of the first check that failed.
func checksFailed(when string, checks []job.CheckResult) error {
	var outcomes []string
	var excerpt string
	for _, c := range checks {
		if c.Failure == "" {
			outcomes = append(outcomes, fmt.Sprintf("`%s` passed", c.ID))
			continue
		}
		outcomes = append(outcomes, fmt.Sprintf("`%s` failed", c.ID))
		if excerpt == "" {
			excerpt = fmt.Sprintf("%s: %s\n%s", c.ID, text.Line(c.Failure, 500), c.Excerpt())
		}
	}
	fault := job.Refuse(job.ChecksFailed, "%s %s", when, strings.Join(outcomes, ", "))
	fault.Excerpt = excerpt
	return fault
}

var (
	// testPath matches the usual names of tests and of their data.
	testPath = regexp.MustCompile(`(^|/)(?i:tests?|specs?|e2e|testdata|fixtures|__tests__|__snapshots__|__mocks__)/|` +
		`(^|[/._-])(?i:tests?|spec)([._-][^/]*)?$|[a-z0-9](Tests?|Spec|IT)\.\w+$`)
	// testSettings matches the usual names of files that say which tests run, and how.
	testSettings = regexp.MustCompile(`(^|/)(package\.json|(GNUm|M|m)akefile|[Jj]ustfile|Taskfile\.ya?ml|Rakefile|\.rspec|CMakeLists\.txt|` +
		`pyproject\.toml|setup\.cfg|pytest\.ini|tox\.ini|noxfile\.py|conftest\.py|Cargo\.toml|pom\.xml|build\.gradle(\.kts)?|phpunit\.xml(\.dist)?|` +
		`(jest|vitest|vite|playwright|cypress|karma)\.(config|conf|setup)\.\w+|\.mocharc\.\w+|\.npmrc|\.yarnrc(\.yml)?|\.cargo/config(\.toml)?|go\.work|\.golangci\.\w+)$|^\.github/workflows/`)
)

// scripts returns the files that a check's command runs, by themselves or through an interpreter.
func scripts(check job.Check) (paths []string) {
	interpreters := []string{"sh", "bash", "node", "python", "python3", "ruby", "perl"}
	previous := "sh"
	for word := range strings.FieldsSeq(strings.Join(check.Command, " ")) {
		word = strings.Trim(word, `"';()`)
		if slices.Contains(interpreters, previous) || strings.HasPrefix(word, "./") {
			paths = append(paths, path.Join(check.Dir, word))
		}
		previous = word
	}
	return paths
}

// testChanges returns the paths by which a change could make a check pass that should fail:
// tests that it edits or removes, their settings, and the scripts that the checks run. A new test is no such path.
func testChanges(files []job.File, terms job.FixTerms) (paths []string) {
	var named []string
	for _, check := range terms.Checks {
		named = append(named, scripts(check)...)
	}
	for _, f := range files {
		name := string(f.Path)
		if (f.OldMode != "" && testPath.MatchString(name)) || testSettings.MatchString(name) || slices.Contains(named, name) {
			paths = append(paths, name)
		}
	}
	return paths
}
