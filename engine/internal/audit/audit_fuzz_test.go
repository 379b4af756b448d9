package audit

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/text"
)

// FuzzValidate puts a value at one place of the valid report, or in place of a
// whole file. Changing bytes alone would seldom get past the JSON parser.
func FuzzValidate(f *testing.F) {
	type spot struct{ file, path string }
	valid := sample(f, "")
	var spots []spot
	var walk func(file, path string, value gjson.Result)
	walk = func(file, path string, value gjson.Result) {
		if spots = append(spots, spot{file, path}); value.Type == gjson.JSON {
			value.ForEach(func(key, inner gjson.Result) bool {
				walk(file, strings.TrimPrefix(path+"."+key.String(), "."), inner)
				return true
			})
		}
	}
	for _, file := range Files {
		f.Add(uint16(len(spots)), valid[file])
		walk(file, "", gjson.ParseBytes(valid[file]))
	}
	for at, values := range map[spot][]string{
		{findingsFile, "0.trace.0.line"}:     {"0", "-1", "10", "11", "1e0", "1e999"},
		{findingsFile, "0.trace.0.file"}:     {`"../cart.go"`, `"/etc/passwd"`, `"docs"`, `"a\u0000"`, `"\ud800"`},
		{findingsFile, "0.trace"}:            {"[]", "null", strings.Repeat("[", 100) + strings.Repeat("]", 100)},
		{findingsFile, "0.verdict"}:          {`"rejected"`, `"confirmed","Verdict":"rejected"`, `"confirmed","verdict":"rejected"`},
		{ledgerFile, "0.starting_paths.0"}:   {`"docs"`, `"."`, `"C:x"`},
		{metadataFile, "run_status"}:         {`"incomplete","incomplete_reason":"\u001b[2J"`, `"\u202e"`},
		{metadataFile, "source_ref"}:         {`"another"`},
		{findingsFile, "0.confidence.score"}: {`"low"`, `"certain"`},
	} {
		expect.Equal(f, at.path+" is in the sample", slices.Contains(spots, at), true)
		for _, value := range values {
			f.Add(uint16(slices.Index(spots, at)), []byte(value))
		}
	}
	f.Fuzz(func(t *testing.T, index uint16, value []byte) {
		files, at := maps.Clone(valid), spots[int(index)%len(spots)]
		if files[at.file] = value; at.path != "" {
			var err error
			files[at.file], err = sjson.SetRawBytes(valid[at.file], at.path, value)
			expect.NoError(t, err)
		}
		asked := map[string]bool{}
		report, err := Validate(files, commit, func(path string) (int, bool, error) {
			if asked[path] || !filepath.IsLocal(path) || strings.ContainsFunc(path, text.Invisible) {
				t.Errorf("asked about %q, twice or outside the repository", path)
			}
			asked[path] = true
			return shop(path)
		})
		switch invalid, named := errors.AsType[*Invalid](err); {
		case named && slices.Contains(Files, invalid.File):
			checkQuote(t, invalid.Cause)
			expect.Equal(t, "the report beside an error", report, Report{})
		case err != nil:
			t.Errorf("%v names no file", err)
		case !report.Complete:
			checkQuote(t, report.IncompleteReason)
			expect.Equal(t, "an incomplete report", report, Report{IncompleteReason: report.IncompleteReason})
		default:
			checkComplete(t, report, files)
		}
	})
}

// checkQuote wants one short, visible line. Spelling a character out takes up to six times its bytes.
func checkQuote(t *testing.T, quote string) {
	if quote == "" || len(quote) > 13*maxQuoteBytes || strings.Contains(quote, "\n") || text.Visible(quote) != quote {
		t.Errorf("%q is not fit to be shown", quote)
	}
}

// checkComplete holds a report against its files, as a second parser reads them.
func checkComplete(t *testing.T, report Report, files map[string][]byte) {
	run := gjson.ParseBytes(files[metadataFile])
	expect.Equal(t, "the run", run.Get("run_status").Str+" "+run.Get("source_ref").Str, "complete "+commit)
	verdicts := map[string]int{}
	for _, r := range gjson.ParseBytes(files[findingsFile]).Array() {
		verdicts[r.Get("verdict").Str]++
		for _, cited := range append(r.Get("trace").Array(), r.Get("evidence").Array()...) {
			if count, _, _ := shop(cited.Get("file").Str); cited.Get("line").Num < 1 || cited.Get("line").Num > float64(count) {
				t.Errorf("%s is not in the source", cited.Raw)
			}
		}
	}
	expect.Equal(t, "verdicts", [3]int{len(report.Confirmed), len(report.NeedsValidation), report.Rejected},
		[3]int{verdicts["confirmed"], verdicts["needs_validation"], verdicts["rejected"]})
	coverage := map[string]int{}
	for _, u := range gjson.ParseBytes(files[ledgerFile]).Array() {
		coverage[u.Get("status").Str]++
	}
	expect.Equal(t, "coverage", report.Coverage, coverage)
	for _, finding := range report.Confirmed {
		if rank(finding.Severity) < 0 || blank(finding.Title) || blank(finding.Remediation) {
			t.Errorf("a confirmed finding lacks a part: %+v", finding)
		}
	}
}
