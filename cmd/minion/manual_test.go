package main

import (
	"cmp"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/minion-appliance/minion/internal/expect"
)

var update = flag.Bool("update", false, "write docs/flags.md anew")

func leaves(c *cobra.Command) (all []*cobra.Command) {
	if c.HasParent() && (!c.HasSubCommands() || c.HasLocalFlags()) {
		all = append(all, c)
	}
	for _, below := range c.Commands() {
		all = append(all, leaves(below)...)
	}
	return all
}

func TestReferenceOfFlagsIsTheCodes(t *testing.T) {
	const path = "../../docs/flags.md"
	var page strings.Builder
	page.WriteString("# Flags\n\nEvery verb also takes `--config FILE` and `--help`. `go test ./cmd/minion -update` writes this page from the code.\n")
	for _, c := range leaves(rootCommand()) {
		fmt.Fprintf(&page, "\n## %s\n\n%s.\n", c.CommandPath(), c.Short)
		if flags := describeFlags(c.LocalFlags()); flags != "" || c.Use != c.Name() {
			fmt.Fprintf(&page, "\n```\n%s %s\n%s```\n", c.Parent().CommandPath(), c.Use, strings.ReplaceAll(flags, "      --", "  --"))
		}
	}
	if *update {
		expect.NoError(t, os.WriteFile(path, []byte(page.String()), 0o644))
	}
	if written, err := os.ReadFile(path); err != nil || string(written) != page.String() {
		t.Errorf("%s is out of date (%v); run this test with -update", path, err)
	}
}

// manual returns each page by its path.
func manual(t *testing.T) map[string]string {
	paths, err := filepath.Glob("../../docs/*.md")
	expect.NoError(t, err)
	pages := map[string]string{}
	for _, path := range append(paths, "../../README.md") {
		page, err := os.ReadFile(path)
		expect.NoError(t, err)
		pages[path] = string(page)
	}
	return pages
}

func TestManualUsesOnlyVerbsAndFlagsThatExist(t *testing.T) {
	call, flags := regexp.MustCompile("(?m)(?:^|`)minion ([a-z][^`#|>\n]*)"), regexp.MustCompile(`[ \[]--([a-z-]+)`)
	fences := regexp.MustCompile("(?s)```.*?```|`[^`]+`")
	root, calls := rootCommand(), 0
	root.InitDefaultCompletionCmd()
	for path, page := range manual(t) {
		for _, m := range call.FindAllStringSubmatch(strings.Join(fences.FindAllString(page, -1), "\n"), -1) {
			c, rest, err := root.Find(strings.Fields(m[1]))
			if calls++; err != nil || (c.HasSubCommands() && len(rest) > 0 && rest[0][0] >= 'a') {
				t.Errorf("%s: there is no `minion %s`", path, m[1])
			}
			for _, f := range flags.FindAllStringSubmatch(m[1], -1) {
				if c.Flag(f[1]) == nil && f[1] != "help" {
					t.Errorf("%s: %s has no --%s", path, c.CommandPath(), f[1])
				}
			}
		}
	}
	expect.Equal(t, "many calls were seen", calls > 50, true)
}

func TestManualsLinksLeadSomewhere(t *testing.T) {
	link, heading, unfit := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^a-z0-9 _-]`)
	pages := manual(t)
	for path, page := range pages {
		for _, m := range link.FindAllStringSubmatch(page, -1) {
			target := filepath.Join(filepath.Dir(path), cmp.Or(m[1], filepath.Base(path)))
			_, err := os.Stat(target)
			if err != nil || (m[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(pages[target], -1), func(h []string) bool {
				return strings.ReplaceAll(unfit.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == m[2]
			})) {
				t.Errorf("%s: %s leads nowhere", path, m[0])
			}
		}
		if name := filepath.Base(path); name != "README.md" {
			expect.Contains(t, pages["../../README.md"], "(docs/"+name+")")
		}
	}
}

func TestManualNamesOnlyTestsThatExist(t *testing.T) {
	var code strings.Builder
	expect.NoError(t, filepath.WalkDir("../..", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, "_test.go") {
			var data []byte
			data, err = os.ReadFile(path)
			code.Write(data)
		}
		return err
	}))
	for path, page := range manual(t) {
		for _, m := range regexp.MustCompile("`((?:Test|Fuzz|Benchmark)\\w+)`").FindAllStringSubmatch(page, -1) {
			if !strings.Contains(code.String(), "func "+m[1]+"(") {
				t.Errorf("%s: there is no %s", path, m[1])
			}
		}
	}
}
