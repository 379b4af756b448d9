// Package lookup reads GitHub for a job: through the tools that its models can
// use, and for the evidence of an address job. It can only read, and only the job's repository.
package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/gate"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/journal"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/task"
	"github.com/minion-appliance/minion/internal/text"
)

const maxPostBytes, maxResultBytes = 8 << 10, 48 << 10

// A Desk serves every job.
type Desk struct {
	Gate    *gate.Gate
	Journal *journal.Journal
}

type (
	nothing   struct{}
	oneThread struct {
		Number int `json:"number" jsonschema:"the number of an issue or pull request of this repository"`
	}
)

var schemas = mcp.NewSchemaCache()

// Tools returns the MCP server for one call of a job. It keeps no session.
func (d *Desk) Tools(j job.Job) http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "minion", Version: "1"}, &mcp.ServerOptions{SchemaCache: schemas})
	t := &tools{Desk: d, job: j}
	const asAt = " Whatever was written or edited after the request is left out."
	mcp.AddTool(server, tool("thread_comments", "The comments and reviews of the issue or pull request that you are working on."+asAt),
		func(ctx context.Context, call *mcp.CallToolRequest, _ nothing) (*mcp.CallToolResult, any, error) {
			return t.answer(ctx, call, 0, func(repo *forge.Repo) (string, error) { return t.thread(ctx, repo, j.Request.Thread.Number) }), nil, nil
		})
	mcp.AddTool(server, tool("read_thread", "Another issue or pull request of this repository, with its comments."+asAt),
		func(ctx context.Context, call *mcp.CallToolRequest, in oneThread) (*mcp.CallToolResult, any, error) {
			return t.answer(ctx, call, in.Number, func(repo *forge.Repo) (string, error) { return t.thread(ctx, repo, in.Number) }), nil, nil
		})
	mcp.AddTool(server, tool("failed_checks", "The end of the log of each check that has failed on the commit that you are working on."),
		func(ctx context.Context, call *mcp.CallToolRequest, _ nothing) (*mcp.CallToolResult, any, error) {
			return t.answer(ctx, call, 0, func(repo *forge.Repo) (string, error) { return t.checks(ctx, repo) }), nil, nil
		})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		// Only the job's own sandbox can reach it, through a worker if need be.
		&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, DisableLocalhostProtection: true, MaxRequestBodyBytes: 64 << 10})
}

func tool(name, description string) *mcp.Tool {
	return &mcp.Tool{Name: name, Description: description, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}
}

type tools struct {
	*Desk
	job job.Job
	mu  sync.Mutex // so that the count in the journal is the count
}

// answer checks the request's access anew, and journals all that the model gets.
func (t *tools) answer(ctx context.Context, call *mcp.CallToolRequest, number int, read func(*forge.Repo) (string, error)) *mcp.CallToolResult {
	t.mu.Lock()
	defer t.mu.Unlock()
	result := func(words string, failed bool) *mcp.CallToolResult {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: words}}, IsError: failed}
	}
	if now, _ := t.Journal.Get(t.job.ID); !now.Running || now.Stop != "" || now.LookedUp >= job.MaxLookups {
		return result(fmt.Sprintf("The job is over, or has used these tools %d times.", job.MaxLookups), true)
	}
	var said string
	repo, err := t.Gate.Recheck(ctx, t.job.Request)
	if err == nil {
		said, err = read(repo)
	}
	switch fault, _ := errors.AsType[*job.Fault](err); {
	case err == nil:
		said = task.Quote("text from GitHub", cmp.Or(text.Clip(text.Visible(said), maxResultBytes), "There is nothing."))
	case fault != nil && fault.Reason == job.Ineligible:
		said = "The request no longer has access to this repository."
	case forge.IsGone(err):
		said = "This repository has no such thing."
	default:
		said = "GitHub cannot be read just now."
	}
	if t.Journal.Append(t.job.ID, job.LookedUp{Tool: call.Params.Name, Number: number, Text: said}) != nil {
		return result("The call is over.", true)
	}
	return result(said, err != nil)
}

// thread keeps the latest comments if there is no room for all.
func (t *tools) thread(ctx context.Context, repo *forge.Repo, number int) (string, error) {
	asked := t.job.Request.Source
	thread, posts, err := repo.Posts(ctx, number, time.Time{})
	if err != nil {
		return "", err
	}
	var heading string
	if number != t.job.Request.Thread.Number { // the prompt has its own
		edited, err := t.Gate.Hub.LastEdit(ctx, thread)
		if err != nil {
			return "", err
		}
		if heading = "It was opened, or its title or description was edited, after the request.\n\n"; len(posts) > 0 && edited.Before(asked.At) && posts[0].At.Before(asked.At) {
			heading = fmt.Sprintf("%s\n%s", thread.Title, quoted(posts[0]))
		}
	}
	posts = slices.DeleteFunc(posts, func(p forge.Post) bool {
		return p.Kind == request.IssueDescription || p.Kind == request.PullDescription
	})
	stood, err := t.Gate.Hub.AsAt(ctx, posts, asked)
	return heading + latest(stood, func(p forge.Post) string { return placed(p, posts) + quoted(p) }, maxResultBytes-len(heading)-100), err
}

// latest shows as many of the last posts as fit in room bytes.
func latest(posts []forge.Post, show func(forge.Post) string, room int) (shown string) {
	for _, p := range slices.Backward(posts) {
		if len(shown)+len(show(p)) > room {
			return "Earlier comments are left out.\n\n" + shown
		}
		shown = show(p) + shown
	}
	return shown
}

// placed says where a line comment stands, and whom among all posts it answers. It is empty for any other post.
func placed(p forge.Post, all []forge.Post) string {
	if p.Kind != request.LineComment {
		return ""
	}
	where := fmt.Sprintf("At %q", job.PlaceOf(p.Anchor))
	if p.Anchor.Outdated {
		where += " of an earlier commit"
	}
	if i := slices.IndexFunc(all, func(first forge.Post) bool { return first.Kind == p.Kind && first.ID == p.Anchor.ReplyTo }); i >= 0 {
		where += ", in reply to " + cmp.Or(all[i].Author.Login, "a deleted account")
	}
	return where + ": "
}

// quoted indents a post, so that it cannot pass for another author's.
func quoted(p forge.Post) string {
	return fmt.Sprintf("%s wrote:\n    %s\n\n", cmp.Or(p.Author.Login, "A deleted account"), strings.ReplaceAll(text.Clip(text.Visible(task.Shown(p.Body)), maxPostBytes), "\n", "\n    "))
}

func (t *tools) checks(ctx context.Context, repo *forge.Repo) (string, error) {
	failed, more, err := repo.FailedChecks(ctx, t.job.Request.Thread.Head)
	var said strings.Builder
	for _, check := range failed {
		fmt.Fprintf(&said, "# %s\n%s\n\n", check.Name, strings.ToValidUTF8(check.Log[max(0, len(check.Log)-maxResultBytes/len(failed)+200):], ""))
	}
	if more > 0 {
		fmt.Fprintf(&said, "%d more have failed.", more)
	}
	return said.String(), err
}
