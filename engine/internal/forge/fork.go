package forge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/google/go-github/v66/github"

	"github.com/minion-appliance/minion/engine/internal/request"
)

// Branch returns the commit that a branch stands at, or "" if there is none.
func (r *Repo) Branch(ctx context.Context, name string) (string, error) {
	ref, err := get[*github.Reference](ctx, r.client, r.path("git/ref/%s", url.PathEscape("heads/"+name)))
	if IsGone(err) || Status(err) == http.StatusConflict { // that is an empty repository
		return "", nil
	}
	return ref.GetObject().GetSHA(), err
}

const forksQuery = `query($owner:String!,$name:String!){repository(owner:$owner,name:$name){forks(first:1,affiliations:[OWNER]){nodes{nameWithOwner}}}}`

// ForkOf looks up the bot's fork, which has another name than r's if that was taken or has been changed.
// If the bot has no fork, the result is its repository of r's name, or else a 404.
func (r *Repo) ForkOf(ctx context.Context, bot string) (*Repo, error) {
	owner, name, _ := strings.Cut(r.Name, "/")
	namesake, namesakeErr := r.client.Repo(ctx, bot+"/"+name)
	if (namesakeErr == nil && namesake.parentID == r.ID) || (namesakeErr != nil && !IsGone(namesakeErr)) {
		return namesake, namesakeErr
	}
	type forks struct {
		Nodes []struct{ NameWithOwner string }
	}
	data, err := graphQL[struct{ Repository struct{ Forks forks } }](ctx, r.client, forksQuery, variables{Owner: owner, Name: name})
	if err != nil {
		return nil, err
	}
	if found := data.Repository.Forks.Nodes; len(found) > 0 {
		return r.client.Repo(ctx, found[0].NameWithOwner)
	}
	return namesake, namesakeErr
}

// Inspect reads all that decides whether a fork of r is safe to push to. What
// GitHub will not show is no error, but is marked so.
func (r *Repo) Inspect(ctx context.Context, fork *Repo) (request.Fork, error) {
	found := request.Fork{Repository: fork.Repository, ParentID: fork.parentID}
	var failures []error
	read := func(what string, unsafe func() (string, error)) {
		remedy, err := unsafe()
		s := request.Setting{What: what, Unsafe: remedy}
		refusal, refused := errors.AsType[*Error](err)
		if errors.Is(err, errNotStated) || (refused && !refusal.Throttled() && (refusal.Lasting() || refusal.Status == http.StatusForbidden)) {
			s.Unreadable, err = err.Error(), nil
		}
		found.Settings, failures = append(found.Settings, s), append(failures, err)
	}
	read("Actions on "+fork.Name, func() (string, error) {
		actions, err := get[struct{ Enabled *bool }](ctx, r.client, fork.path("actions/permissions"))
		return mustBeOff(err, "they are enabled; turn them off in the fork's settings", actions.Enabled)
	})
	if r.Private {
		read("the fork pull request settings of "+r.Name, func() (string, error) {
			sends, err := get[struct {
				Tokens  *bool `json:"send_write_tokens_to_workflows"`
				Secrets *bool `json:"send_secrets_and_variables"`
			}](ctx, r.client, r.path("actions/permissions/fork-pr-workflows-private-repos"))
			return mustBeOff(err, "they send secrets or write tokens to forks; turn that off", sends.Tokens, sends.Secrets)
		})
	}
	for _, name := range slices.Compact([]string{fork.Name, r.Name, fork.root}) {
		if request.IsRepositoryName(name) {
			read("the push rulesets of "+name, func() (string, error) { return r.client.bypassable(ctx, name) })
		}
	}
	return found, errors.Join(failures...)
}

var errNotStated = errors.New("GitHub does not state it")

func mustBeOff(err error, remedy string, switches ...*bool) (string, error) {
	for _, on := range switches {
		if on != nil && *on {
			return remedy, nil
		}
	}
	if err == nil && slices.Contains(switches, nil) {
		err = errNotStated
	}
	return "", err
}

// bypassable has its own types: go-github fails on rule types that it does not
// know, and cannot tell an empty bypass list from one that is left out.
func (c *Client) bypassable(ctx context.Context, name string) (_ string, unread error) {
	type ruleset struct {
		ID                  int64
		Target, Enforcement string
		Actors              *[]struct{} `json:"bypass_actors"`
		Bypass              string      `json:"current_user_can_bypass"`
	}
	all, _, err := list[ruleset](ctx, c, call{method: http.MethodGet, path: "repos/" + name + "/rulesets?targets=push&includes_parents=true&per_page=100"})
	if Status(err) == http.StatusForbidden && strings.Contains(err.Error(), "Upgrade to GitHub") {
		return "", nil // the repository's plan has no rulesets
	}
	for _, listed := range all {
		if listed.Enforcement != "active" || (listed.Target != "push" && listed.Target != "") {
			continue
		}
		switch set, err := get[ruleset](ctx, c, fmt.Sprintf("repos/%s/rulesets/%d", name, listed.ID)); {
		case err != nil:
			unread = err
		case set.Bypass == "never", set.Bypass == "" && set.Actors != nil && len(*set.Actors) == 0:
		case set.Bypass == "" && set.Actors == nil:
			unread = errNotStated
		default:
			return fmt.Sprintf("the bot may be able to bypass ruleset %d; take it off the bypass list", listed.ID), nil
		}
	}
	return "", errors.Join(err, unread)
}

// Workflows returns the path and blob of each workflow file at a commit or branch.
func (r *Repo) Workflows(ctx context.Context, ref string) (files []string, err error) {
	entries, err := get[[]*github.RepositoryContent](ctx, r.client, r.path("contents/%s?ref=%s", url.PathEscape(".github/workflows"), url.QueryEscape(ref)))
	for _, entry := range entries {
		files = append(files, entry.GetPath()+" "+entry.GetSHA())
	}
	if IsGone(err) {
		return nil, nil
	}
	return files, err
}

// MakeFork forks r as the bot, unless it has done so, and turns the fork's Actions off.
func (r *Repo) MakeFork(ctx context.Context) error {
	fork, _, err := send[*github.Repository](ctx, r.client, call{method: http.MethodPost, path: r.path("forks"), body: struct{}{}})
	if err != nil || !request.IsRepositoryName(fork.GetFullName()) {
		return cmp.Or(err, errors.New("GitHub named no fork"))
	}
	off := call{method: http.MethodPut, path: "repos/" + fork.GetFullName() + "/actions/permissions", body: github.ActionsPermissionsRepository{Enabled: new(false)}}
	for tries := 1; ; tries++ { // a fork takes a moment to appear
		if _, _, err = send[struct{}](ctx, r.client, off); !IsGone(err) || tries == 15 {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(2 * time.Second):
		}
	}
}
