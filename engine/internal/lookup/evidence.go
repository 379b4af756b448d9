package lookup

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/inert"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/task"
	"github.com/minion-appliance/minion/internal/text"
)

const maxThreads, maxThreadBytes = 50, 16 << 10

// Findings are those of the bot's earlier reviews of a pull request, by what the latest says of them.
type Findings struct{ Open, Fixed []job.Finding }

// Evidence returns what an address job is to deal with: the failed checks, the
// unresolved review threads, and the bot's open findings that have no thread.
func (d *Desk) Evidence(ctx context.Context, repo *forge.Repo, r request.Request, own Findings) (e job.Evidence, err error) {
	discussions, err := d.Gate.Hub.Discussions(ctx, r.Thread, r.Source)
	if err != nil {
		return e, err
	}
	for _, f := range own.Open {
		if !slices.ContainsFunc(discussions, func(discussion forge.Discussion) bool { return d.opensWith(discussion, f) }) {
			said := text.Clip(fmt.Sprintf("A %s finding of the bot's review: %s\n%s", f.Severity, f.Title, f.Body), maxPostBytes)
			e.Threads = append(e.Threads, job.ReviewThread{URL: f.ReviewURL, Place: f.Place, Text: said})
		}
	}
	writers := map[int64]bool{d.Gate.Bot.ID: true, r.Requester.ID: true, 0: false}
	for _, discussion := range discussions {
		if discussion.Resolved {
			continue
		}
		posts, err := fromWriters(ctx, repo, discussion.Posts, writers)
		if err != nil {
			return e, err
		}
		opens := func(f job.Finding) bool { return d.opensWith(discussion, f) }
		fixed := slices.ContainsFunc(own.Fixed, opens) && !slices.ContainsFunc(own.Open, opens)
		if len(posts) > 1 || (len(posts) == 1 && !fixed) { // a reply may say that it is not fixed after all
			e.Threads = append(e.Threads, reviewThread(discussion.Anchor, posts))
		}
	}
	if e.Checks, e.Omitted, err = repo.FailedChecks(ctx, r.Thread.Head); err != nil {
		return e, err
	}
	e.Omitted, e.Threads = e.Omitted+max(0, len(e.Threads)-maxThreads), e.Threads[:min(len(e.Threads), maxThreads)]
	if len(e.Threads)+len(e.Checks) == 0 && task.Shown(r.Notes) == "" {
		return e, job.Fail(job.NothingToAddress, "there is nothing to address")
	}
	return e, nil
}

// linkTarget matches what follows the text of a Markdown link.
var linkTarget = regexp.MustCompile(`\]\([^)]*\)`)

// opensWith reports whether a review thread is the one in which the bot posted a finding. It compares the letters of their headings.
func (d *Desk) opensWith(discussion forge.Discussion, f job.Finding) bool {
	first := discussion.Posts[0]
	if first.Author.ID != d.Gate.Bot.ID || discussion.Anchor.Path != f.Place.Path {
		return false
	}
	letters := func(markdown string) string {
		return strings.ReplaceAll(text.Words(linkTarget.ReplaceAllString(markdown, "")), " ", "")
	}
	heading, _, _ := strings.Cut(first.Body, "\n")
	repository, _, _ := strings.Cut(first.URL, "/pull/")
	return letters(heading) == letters(string(f.Severity)+inert.Line(f.Title, repository))
}

// fromWriters keeps the posts of writers and of apps, which the repository's owner has installed.
// It keeps none of a thread that anyone else has started. writers remembers who was looked up.
func fromWriters(ctx context.Context, repo *forge.Repo, posts []forge.Post, writers map[int64]bool) (kept []forge.Post, _ error) {
	for _, p := range posts {
		if _, known := writers[p.Author.ID]; !known && !p.ByApp {
			grant, err := repo.Grant(ctx, p.Author.Login)
			if err != nil {
				return nil, err
			}
			writers[p.Author.ID] = grant.AccountID == p.Author.ID && grant.Permission.AtLeast(request.Write)
		}
		if p.ByApp || writers[p.Author.ID] {
			kept = append(kept, p)
		} else if kept == nil {
			break
		}
	}
	return kept, nil
}

// reviewThread keeps the first post, and as many of the latest as there is room for.
func reviewThread(at request.Anchor, posts []forge.Post) job.ReviewThread {
	first := quoted(posts[0])
	said := first + latest(posts[1:], quoted, maxThreadBytes-len(first))
	return job.ReviewThread{URL: posts[0].URL, Place: job.PlaceOf(at), Outdated: at.Outdated, Text: said}
}

// Origin returns the review thread in which a request was made, as it stood then. It is nil for a request that is no line comment.
func (d *Desk) Origin(ctx context.Context, repo *forge.Repo, r request.Request) (*job.ReviewThread, error) {
	at := r.Source.Anchor
	if r.Source.Kind != request.LineComment {
		return nil, nil
	} else if at.ReplyTo == 0 {
		return &job.ReviewThread{Place: job.PlaceOf(at), Outdated: at.Outdated}, nil
	}
	_, posts, err := repo.Posts(ctx, r.Thread.Number, time.Time{})
	if err != nil {
		return nil, err
	}
	posts = slices.DeleteFunc(posts, func(p forge.Post) bool {
		return p.Kind != request.LineComment || (p.ID != at.ReplyTo && p.Anchor.ReplyTo != at.ReplyTo)
	})
	posts, err = d.Gate.Hub.AsAt(ctx, posts, r.Source)
	return &job.ReviewThread{Place: job.PlaceOf(at), Outdated: at.Outdated, Text: latest(posts, quoted, maxThreadBytes)}, err
}
