package audit

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/minion-appliance/minion/internal/expect"
)

const commit = "COMMIT"

// sample is the valid report, with pairs of a path and raw JSON set in one
// file. No JSON deletes the path, and no path stands for the whole file.
func sample(t expect.T, file string, edits ...string) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	var err error
	for _, name := range Files {
		files[name], err = os.ReadFile(filepath.Join("testdata", "report", name))
		expect.NoError(t, err)
	}
	for i := 0; i < len(edits); i += 2 {
		switch path, raw := edits[i], []byte(edits[i+1]); {
		case path == "":
			files[file] = raw
		case len(raw) == 0:
			files[file], err = sjson.DeleteBytes(files[file], path)
		default:
			files[file], err = sjson.SetRawBytes(files[file], path, raw)
		}
		expect.NoError(t, err)
	}
	return files
}

func shop(path string) (int, bool, error) {
	count, exists := map[string]int{"cart.go": 10, "go.mod": 1, "docs": 0}[path]
	return count, exists, nil
}

func attempt(agent, path string) string {
	return strings.NewReplacer("AGENT", agent, "PATH", path).Replace(`{"wave":1,"status":"covered","agent_id":"AGENT",
		"reviewed_paths":["PATH"],"result_fingerprints":[],"unresolved":[],"reassignment_reason":"Too shallow.","local_checks":[
		{"agent_id":"AGENT","reviewed_paths":["PATH"],"invariant":"i","method":"local","result":"r","artifact":"agents/AGENT/artifacts/log"}]}`)
}

func TestSample(t *testing.T) {
	asked := map[string]int{}
	report, err := Validate(sample(t, ""), commit, func(path string) (int, bool, error) {
		asked[path]++
		return shop(path)
	})
	expect.NoError(t, err)
	expect.Equal(t, "paths asked about", asked, map[string]int{"cart.go": 1, "go.mod": 1})
	expect.Equal(t, "report", report, Report{
		Complete: true,
		Confirmed: []Finding{{
			Fingerprint: "cart/negative-quantity", Title: "A negative quantity lowers the total",
			Description: "A buyer can pay less by ordering a negative quantity.",
			Severity:    "high", Confidence: "high", Remediation: "Refuse quantities below one.", Path: "cart.go", Line: 6,
		}},
		NeedsValidation: []Finding{{
			Fingerprint: "cart/overflow", Title: "The total may overflow",
			Description: "A very large order may wrap the total around.", Path: "cart.go", Line: 7,
		}},
		Rejected: 1,
		Coverage: map[string]int{"candidate": 2, "covered": 1},
	})
}

func TestWorstFirst(t *testing.T) {
	confirmed := gjson.GetBytes(sample(t, "")[findingsFile], "0").Raw
	files := sample(t, findingsFile, "1", confirmed, "1.fingerprint", `"cart/overflow"`, "0.severity.overall_severity", `"low"`)
	report, err := Validate(files, commit, shop)
	expect.NoError(t, err)
	expect.Equal(t, "order", []string{report.Confirmed[0].Severity, report.Confirmed[1].Severity}, []string{"high", "low"})
}

func TestIncomplete(t *testing.T) {
	for metadata, reason := range map[string]string{
		`{"run_status":"incomplete","incomplete_reason":"out of\ntime"}`: "out of time",
		`{"run_status":"in_progress"}`:                                   "the run's status is in_progress, with no reason given",
	} {
		report, err := Validate(map[string][]byte{metadataFile: []byte(metadata)}, commit, nil)
		expect.NoError(t, err)
		expect.Equal(t, metadata, report, Report{IncompleteReason: reason})
	}
}

func TestErrorOfLinesIsUnchanged(t *testing.T) {
	broken := errors.New("git failed")
	_, err := Validate(sample(t, ""), commit, func(string) (int, bool, error) { return 0, false, broken })
	expect.Equal(t, "error", err, broken)
}

func TestEveryFileIsNeeded(t *testing.T) {
	for _, name := range Files {
		files := sample(t, "")
		for cause, data := range map[string][]byte{"not UTF-8": {0xff}, "larger than": bytes.Repeat([]byte("x"), MaxFileBytes+1)} {
			files[name] = data
			_, err := Validate(files, commit, shop)
			expect.Error(t, err, name, cause)
		}
		delete(files, name)
		_, err := Validate(files, commit, shop)
		expect.Error(t, err, name, "missing")
	}
}

func TestAccepted(t *testing.T) {
	for name, files := range map[string]map[string][]byte{
		"blank detail":     sample(t, "FINDINGS-DETAIL.md", "", ""),
		"surrogate pair":   sample(t, findingsFile, "0.title", `"\ud83d\ude00 \\ud800"`),
		"integral float":   sample(t, findingsFile, "0.evidence.0.line", "6.0"),
		"folder":           sample(t, ledgerFile, "0.starting_paths", `["docs"]`),
		"lookalike fields": sample(t, ledgerFile, "0.ſtatus", `"planned"`, "0.Lifecycle", "1"),
		"earlier attempt":  sample(t, ledgerFile, "1.wave", "2", "1.attempts.0", attempt("hunter-0", "go.mod")),
		"open candidate":   sample(t, ledgerFile, "0.unresolved", `["Limits."]`),
		"deferred": sample(t, ledgerFile, "1.status", `"deferred"`, "1.agent_id", "null",
			"1.reviewed_paths", "[]", "1.local_checks", "[]", "1.unresolved", `["No time."]`),
	} {
		if report, err := Validate(files, commit, shop); err != nil || !report.Complete {
			t.Errorf("%s: complete is %t, error is %v", name, report.Complete, err)
		}
	}
}

func TestRefused(t *testing.T) {
	// Each row is the cause, then the edits.
	for file, rows := range map[string][][]string{
		reportFile: {{"blank", "", " \n\u200b\u3164"}},
		metadataFile: {
			{"not JSON", "", "{} {}"},
			{"duplicate key", "", `{"run_status":"complete","run_status":"incomplete"}`},
			{"more than 64 deep", "extra", strings.Repeat("[", 64) + strings.Repeat("]", 64)},
			{"/extra: more than 1000 items", "extra", "[" + strings.Repeat("0,", 1000) + "0]"},
			{"lone surrogate", "repo", `"\ud800"`},
			{"lone surrogate", "repo", `"\udc00\ud800"`},
			{"/run_status: value must be one of", "run_status", `"done"`},
			{"not the audited commit", "source_ref", `"main"`},
			{"/profile: value must be 'standard'", "profile", `"quick"`},
			{"execution_policy", "execution_policy", ""},
		},
		findingsFile: {
			{"not an array", "", "null"},
			{"/0/verdict", "0.verdict", `"likely"`},
			{"'severity' not allowed", "1.severity", "{}"},
			{"additional properties", "0.trace.0." + strings.Repeat("x", 5000), "1"},
			{"missing property 'reason'", "2.reason", ""},
			{"is blank", "0.title", `"\u200b"`},
			{"does not match pattern", "0.fingerprint", `"a b"`},
			{"unique and sorted", "1.fingerprint", `"cart/negative-quantity"`},
			{"no candidate unit has", "-1", `{"verdict":"rejected","fingerprint":"z","title":"t","description":"d","claimed_root_cause":"c","reason":"r",
				"trace":[{"kind":"sink","file":"go.mod","line":1,"scope":"s","description":"d"}],"evidence":[{"file":"go.mod","line":1,"description":"d"}]}`},
			{"/0/trace: minItems", "0.trace", "[]"},
			{"/0/trace/0/kind: got sink, want entrypoint", "0.trace.0.kind", `"sink"`},
			{"want propagation", "0.trace.1.kind", `"sink"`},
			{"want sink", "0.trace.2.kind", `"entrypoint"`},
			{"/1/trace/0/kind", "1.trace.0.kind", `"propagation"`},
			{"exceeds the impact", "0.severity.overall_severity", `"critical"`},
			{"/1/validation_plan: minProperties", "1.validation_plan", "{}"},
			{"are equal", "1.blockers", `["a","a"]`},
			{"/0/evidence/0/line: minimum", "0.evidence.0.line", "0"},
			{"/0/evidence/0/line", "0.evidence.0.line", "1e999999"},
			{"line 11 is past the end", "0.evidence.0.line", "11"},
			{"which has 0 lines", "0.trace.0.file", `"docs"`},
			{"does not exist", "2.trace.0.file", `"gone.go"`},
			{"ends in a dot", "0.trace.0.file", `"../cart.go"`},
			{"not a relative path", "0.trace.0.file", `"/cart.go"`},
			{"invisible character", "0.trace.0.file", `"cart\n.go"`},
			{"Windows device", "0.trace.0.file", `"a/NUL.txt"`},
		},
		ledgerFile: {
			{"no unit that is planned", "1.status", `"planned"`},
			{"no unit that is in_progress", "1.status", `"in_progress"`},
			{"not trimmed", "0.surface", `" cart"`},
			{"longer than 4096", "0.surface", `"` + strings.Repeat("😀", 2049) + `"`},
			{"not in NFC", "0.canonical_refs.surface", `"e\u0301"`},
			{"want a%2Bb%20%C3%A9~::outside", "0.canonical_refs.surface", `"a+b é~"`},
			{"lifecycle exactly when", "0.lifecycle", `"start"`},
			{"unique and sorted", "1.coverage_id", `"a"`},
			{"same labels", "1.attack_class", `"business logic"`},
			{"also selected", "0.selected_companion_blocks", `["b"]`, "0.excluded_blocks", `[{"block":"b","reason":"r"}]`},
			{"not an agent ID", "0.agent_id", `"con"`},
			{"/1/agent_id: must be empty", "1.status", `"deferred"`},
			{"/1/unresolved: must not be empty", "1.status", `"blocked"`},
			{"/1/unresolved: must be empty", "1.unresolved", `["u"]`},
			{"/0/result_fingerprints: must be empty", "0.status", `"covered"`},
			{"union", "0.reviewed_paths.-1", `"go.mod"`},
			{"must be null", "0.local_checks.0.artifact", `"log"`},
			{"under agents/hunter-1/artifacts/", "0.local_checks.0.method", `"local"`},
			{"waves must rise", "1.attempts.0", attempt("hunter-0", "go.mod")},
			{"owned an earlier attempt", "1.wave", "2", "1.attempts.0", attempt("hunter-1", "go.mod")},
			{"belongs to an earlier attempt", "1.wave", "2", "1.agent_id", `"other"`, "1.attempts.0", attempt("hunter-1", "go.mod")},
			{"/1/attempts/0/reviewed_paths/0", "1.wave", "2", "1.attempts.0", attempt("hunter-0", "gone")},
			{"has no record", "0.result_fingerprints.-1", `"other"`},
			{"/0/starting_paths/0", "0.starting_paths.0", `"gone"`},
			{"/0/reviewed_paths/0", "0.reviewed_paths.0", `"gone"`, "0.local_checks.0.reviewed_paths.0", `"gone"`},
		},
	} {
		for _, row := range rows {
			t.Run(file+" "+row[0], func(t *testing.T) {
				_, err := Validate(sample(t, file, row[1:]...), commit, shop)
				expect.Error(t, err, file+": ", row[0])
				if invalid, ok := errors.AsType[*Invalid](err); !ok || len(invalid.Cause) > 2*maxQuoteBytes {
					t.Errorf("got a %T of %d bytes, want a short *Invalid", err, len(err.Error()))
				}
			})
		}
	}
}
