package task

import (
	"slices"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
)

func TestNothingActsOnACommitMessage(t *testing.T) {
	for written, want := range map[string]string{
		"cart: 合計を丸める\n\nSee a@example.com, and x[skip] in cfg[ci].": "cart: 合計を丸める\n\nSee a@example.com, and x[skip] in cfg[ci].",
		"Fixes #9, closes acme/other#1 and gh-2":                     "Fixes # 9, closes acme/other# 1 and gh- 2",
		"Fixes https://github.com/a/b/issues/1":                      "Fixes https:// github.com /a/b/issues/1",
		"Thank @writer [skip ci] [[CI skip]]":                        "Thank @ writer (skip ci) [(CI skip)]",
		"fixup! x\n\nSigned-off-by: A\nskip-checks:true":             "fixup x\n\nSigned-off by: A\nskip checks:true",
		"x\n---\ndiff --git a/y b/y":                                 "x\n ---\n diff --git a/y b/y",
		"Ring\a":                                                     `Ring\u{7}`,
	} {
		expect.Equal(t, written, strings.TrimSpace(safeMessage(written)), want)
	}
}

func TestChangesToTestsAreNoticed(t *testing.T) {
	terms := job.FixTerms{Checks: []job.Check{{Dir: "web", Command: []string{"sh", "-c", "./verify.sh && node --check app.js; python3 all.py"}}}}
	noticed := func(oldMode, paths string) []string {
		var files []job.File
		for path := range strings.FieldsSeq(paths) {
			files = append(files, job.File{Path: []byte(path), OldMode: oldMode})
		}
		return testChanges(files, terms)
	}
	const (
		tests    = "cart_test.go test_cart.py cart.test.ts cart.spec.js tests/a.rs src/CartTest.java test.sh a/testdata/b"
		settings = "package.json web/Makefile conftest.py jest.config.mjs .npmrc web/verify.sh web/all.py"
	)
	expect.Equal(t, "edited", noticed(git.Regular, tests+" "+settings), strings.Fields(tests+" "+settings))
	expect.Equal(t, "added", noticed("", tests+" "+settings), strings.Fields(settings))
	expect.Equal(t, "others", noticed(git.Regular, "latest.go contest/a.py inspect.js Manifest.java web/app.js"), nil)
}

func TestPathIsResolvedOnlyWhereOneFileCanBeMeant(t *testing.T) {
	var files []source.ChangedFile
	for _, path := range []string{"src/x.go", "a/y.go", "one/z.go", "two/z.go"} {
		files = append(files, source.ChangedFile{Path: path, OldPath: path})
	}
	exists := func(path string) bool { return slices.Contains([]string{"y.go", "b/a/y.go"}, path) }
	for written, want := range map[string]string{
		"b/src/x.go": "src/x.go", "/src/x.go": "src/x.go", "x.go": "src/x.go",
		"a/y.go": "a/y.go", "y.go": "y.go", "b/a/y.go": "b/a/y.go", "z.go": "z.go", "": "",
	} {
		expect.Equal(t, written, resolvePath(written, files, exists), want)
	}
}
