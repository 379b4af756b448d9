// Package audit validates the files of a security audit. They come from a
// sandbox that is not to be believed, so a valid report is one that is well
// formed, agrees with itself and cites source that exists. It may still be untrue.
package audit

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/minion-appliance/minion/internal/text"
)

const (
	metadataFile     = "run-metadata.json"
	architectureFile = "architecture.md"
	ledgerFile       = "coverage-ledger.json"
	findingsFile     = "findings.json"
	reportFile       = "REPORT.md"
)

// Files names what a complete audit hands back.
var Files = []string{
	metadataFile, architectureFile, ledgerFile, findingsFile,
	reportFile, "FINDINGS-DETAIL.md", "NEEDS-VALIDATION.md",
}

// MaxFileBytes bounds each of Files.
const MaxFileBytes = 5 << 20

// maxQuoteBytes bounds what an error or a reason repeats of the report.
const maxQuoteBytes = 400

// Lines counts the lines of a regular file at the audited commit. A folder
// exists and has none.
type Lines func(path string) (count int, exists bool, err error)

// A Report sums up an audit. One that is not complete has only its reason.
type Report struct {
	Complete         bool
	IncompleteReason string
	Confirmed        []Finding // worst first
	NeedsValidation  []Finding
	Rejected         int
	Coverage         map[string]int // units by status
}

// A Finding holds the auditor's own words: escape them before showing them.
// Only a confirmed one has a severity, a confidence and a remediation.
type Finding struct {
	Fingerprint, Title, Description   string
	Severity, Confidence, Remediation string

	// Path and Line are the trace's last step.
	Path string
	Line int
}

// Invalid is the first thing found wrong with a report. Cause opens with a
// JSON pointer if it concerns a part of the file.
type Invalid struct{ File, Cause string }

func (e *Invalid) Error() string { return e.File + ": " + e.Cause }

// A place is a file and a JSON pointer into it.
type place struct{ file, pointer string }

func (p place) in(steps ...any) place {
	for _, step := range steps {
		p.pointer += "/" + text.Clip(fmt.Sprint(step), 40)
	}
	return p
}

func (p place) invalid(format string, args ...any) error {
	cause := text.Line(fmt.Sprintf(format, args...), maxQuoteBytes)
	if p.pointer != "" {
		cause = "at " + text.Line(p.pointer, maxQuoteBytes) + ": " + cause
	}
	return &Invalid{File: p.file, Cause: cause}
}

// Validate checks the files of an audit of commit. Its error is an *Invalid,
// or one from lines, unchanged. Lines is asked once at most about a path, and
// only about relative paths that stay inside the repository.
func Validate(files map[string][]byte, commit string, lines Lines) (Report, error) {
	run, err := readMetadata(files)
	if err != nil {
		return Report{}, err
	}
	if run.Status != "complete" {
		return Report{IncompleteReason: run.incompleteReason()}, nil
	}
	if run.SourceRef != commit {
		return Report{}, place{file: metadataFile}.in("source_ref").invalid("%.80q is not the audited commit %s", run.SourceRef, commit)
	}
	if err := checkMarkdown(files); err != nil {
		return Report{}, err
	}
	records, err := readFindings(files)
	if err != nil {
		return Report{}, err
	}
	units, err := readLedger(files)
	if err != nil {
		return Report{}, err
	}
	if err := checkAgreement(records, units); err != nil {
		return Report{}, err
	}
	if err := checkCitations(records, units, lines); err != nil {
		return Report{}, err
	}
	return summarize(records, units), nil
}

func content(files map[string][]byte, name string) ([]byte, error) {
	data, present := files[name]
	switch at := (place{file: name}); {
	case !present:
		return nil, at.invalid("the file is missing")
	case len(data) > MaxFileBytes:
		return nil, at.invalid("the file is larger than %d bytes", MaxFileBytes)
	case !utf8.Valid(data):
		return nil, at.invalid("the file is not UTF-8")
	}
	return data, nil
}

// checkMarkdown lets the two detail files be blank: there may be nothing to
// detail, and the records carry the evidence.
func checkMarkdown(files map[string][]byte) error {
	for _, name := range Files {
		if !strings.HasSuffix(name, ".md") {
			continue
		}
		data, err := content(files, name)
		if err != nil {
			return err
		}
		if (name == reportFile || name == architectureFile) && blank(string(data)) {
			return place{file: name}.invalid("the file is blank")
		}
	}
	return nil
}

// checkAgreement wants a verdict on every candidate, and a candidate behind every verdict.
func checkAgreement(records []record, units []unit) error {
	raised := make(map[string]bool, len(records))
	for _, r := range records {
		raised[r.Fingerprint] = false
	}
	for i, u := range units {
		for j, fingerprint := range u.Fingerprints {
			if _, judged := raised[fingerprint]; !judged {
				return place{file: ledgerFile}.in(i, "result_fingerprints", j).invalid("%s has no record %q", findingsFile, fingerprint)
			}
			raised[fingerprint] = true
		}
	}
	for i, r := range records {
		if !raised[r.Fingerprint] {
			return place{file: findingsFile}.in(i, "fingerprint").invalid("no candidate unit has %q", r.Fingerprint)
		}
	}
	return nil
}
