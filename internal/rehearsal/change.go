package rehearsal

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/minion-appliance/minion/internal/git"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
	"github.com/minion-appliance/minion/internal/text"
)

// A change is the rehearsal's pull request, with a script that reviews it.
type change struct {
	branch, base       string
	headBranch, head   string
	title, description string
	script             model.Script
}

const (
	cartBefore = `// Package widgets prices orders.
package widgets

// An Item is one line of an order.
type Item struct {
	Cents    int
	Quantity int
}

// Total is the price of an order, in cents.
func Total(items []Item) int {
	sum := 0
	for _, item := range items {
		sum += item.Cents * item.Quantity
	}
	return sum
}
`
	cartAdded = `
// Discounted is the price of an order with percent taken off.
func Discounted(items []Item, percent int) int {
	sum := Total(items)
	return sum - sum/100*percent
}
`
)

// sample makes a small project whose pull request has two real defects.
func sample(ctx context.Context, repo git.Repo) (c change, err error) {
	c = change{
		branch: "main", headBranch: "discounts", title: "Add percentage discounts",
		description: "The spring sale needs a way to take a percentage off an order.",
		script: model.Script{
			Run: []string{"git log --oneline", "git diff --stat HEAD~1", "echo $((199 - 199/100*50)) $((199 - 199*50/100))"},
			Say: "Discounted overcharges on most orders, so this should not be merged yet.",
			Findings: []model.Finding{{
				Severity: "high", Path: "cart.go", Line: new(22), Suggestion: new("\treturn sum - sum*percent/100"),
				Title: "The discount ignores the cents of the total",
				Body:  "`sum/100` is rounded down before it is multiplied. Half off 199 cents comes to 149, where it should be 100.",
			}, {
				Severity: "medium", Path: "cart.go", Line: new(20),
				Title: "A percentage over 100 makes the price negative",
				Body:  "Nothing bounds `percent`: 150 on a total of 1000 gives -500. Refuse values outside 0 to 100.",
			}},
		},
	}
	commit := git.Commit{
		Ref: "refs/heads/main", Author: "writer <writer@example.com>", At: time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC), Message: "Price an order\n",
		Files: []git.File{
			git.Text("README.md", "# widgets\n\nPrices orders.\n"),
			git.Text("go.mod", "module example.com/widgets\n\ngo 1.21\n"),
			git.Text("cart.go", cartBefore),
		},
	}
	if c.base, err = repo.Commit(ctx, commit); err != nil {
		return c, err
	}
	commit.Ref, commit.Parent, commit.Message = "refs/heads/"+c.headBranch, c.base, c.title+"\n"
	commit.Files = []git.File{git.Text("cart.go", cartBefore+cartAdded)}
	c.head, err = repo.Commit(ctx, commit)
	return c, err
}

// lastCommit copies the repository at path, which it only reads, and makes its
// last commit the change.
func lastCommit(ctx context.Context, repo git.Repo, path string) (c change, err error) {
	if path, err = filepath.Abs(path); err != nil {
		return c, err
	}
	// Whoever names a repository means it, even if it is another user's.
	trusting := git.Repo{Settings: []git.Setting{{Key: "safe.directory", Value: "*"}}}
	ask := func(args ...string) (string, error) {
		return trusting.Run(ctx, append([]string{"-C", path}, args...)...)
	}
	gitDir, err := ask("rev-parse", "--absolute-git-dir")
	if err != nil {
		return c, fmt.Errorf("%s is not a Git repository that can be read (%w); pass --repo one that is", path, err)
	}
	if shallow, _ := ask("rev-parse", "--is-shallow-repository"); shallow == "true" {
		return c, fmt.Errorf("%s is a shallow clone, and a review needs the history; run `git fetch --unshallow` in it", path)
	}
	commits, err := ask("rev-parse", "HEAD", "HEAD~1", "--")
	if err != nil {
		return c, fmt.Errorf("%s has fewer than two commits; its last one is to be the pull request, so make another", path)
	}
	c.head, c.base = strings.Fields(commits)[0], strings.Fields(commits)[1]
	branch, _ := ask("symbolic-ref", "--quiet", "HEAD")
	c.branch, c.headBranch = cmp.Or(strings.TrimPrefix(branch, "refs/heads/"), "main"), "pull-"+c.head[:12]
	if _, err := repo.Run(ctx, "fetch", "--quiet", "--no-tags", "--upload-pack=git -c 'safe.directory=*' upload-pack", gitDir,
		"+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+HEAD:refs/heads/"+c.headBranch); err != nil {
		return c, err
	}
	message, err := repo.Run(ctx, "log", "-1", "--format=%s%n%b", c.head)
	c.title, c.description, _ = strings.Cut(text.Clip(message, 8<<10), "\n")
	c.script = model.Script{
		Run: []string{"git log --oneline -3", "git diff --stat HEAD~1"},
		Say: "The model is scripted, so it has formed no opinion of this change.",
	}
	c.script.Findings = firstAddedLine(ctx, repo, c)
	return c, err
}

var addedLines = regexp.MustCompile(`(?m)^\+\+\+ b/([^\t\n]+)\t?\n@@ \S+ \+([1-9]\d*)(?:,[1-9]\d*)? @@`)

// firstAddedLine makes a finding that shows what a line comment looks like.
func firstAddedLine(ctx context.Context, repo git.Repo, c change) []model.Finding {
	diff, _ := repo.Run(ctx, "diff", "--unified=0", c.base, c.head)
	found := addedLines.FindStringSubmatch(diff)
	if found == nil {
		return nil
	}
	line, _ := strconv.Atoi(found[2])
	return []model.Finding{{
		Severity: "low", Path: found[1], Line: &line,
		Title: "A scripted finding", Body: "It stands on the first line that the commit adds, to show where a real one would go.",
	}}
}
