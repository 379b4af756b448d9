package hub

import (
	"net/http"
	"path"
	"strconv"
	"strings"
)

// A Ruleset is a push ruleset.
type Ruleset struct {
	Enforcement string // active, evaluate or disabled
	// Bypass is current_user_can_bypass; it is left out if it is empty.
	Bypass string
}

func asAdmin(handle func(*call) answer) func(*call) answer {
	return func(c *call) answer {
		if c.repository.role(c.user) != "admin" {
			return forbidden
		}
		return handle(c)
	}
}

func (c *call) getRef() answer {
	commit := c.repository.Refs["refs/"+c.name]
	if c.repository.Refs == nil {
		commit, _ = c.repository.Git.Run(c.request.Context(), "show-ref", "--verify", "--hash", "refs/"+c.name)
	}
	if commit == "" {
		return notFound
	}
	url := c.apiURL(c.repository) + "/git"
	return answer{http.StatusOK, view{"ref": "refs/" + c.name, "node_id": "REF_" + commit, "url": url, "object": view{"type": "commit", "sha": commit, "url": url}}}
}

func (c *call) listFolder() answer {
	listing, err := c.repository.Git.Run(c.request.Context(), "ls-tree", "-z", "--end-of-options", c.request.URL.Query().Get("ref"), c.name+"/")
	if err != nil || listing == "" {
		return notFound
	}
	entries, url := []view{}, c.apiURL(c.repository)+"/contents"
	for entry := range strings.SplitSeq(strings.TrimSuffix(listing, "\x00"), "\x00") {
		about, name, _ := strings.Cut(entry, "\t")
		entries = append(entries, all("url git_url html_url download_url", url).and(view{
			"type": "file", "size": 0, "name": path.Base(name), "path": name, "sha": strings.Fields(about)[2], "_links": all("self git html", url),
		}))
	}
	return answer{http.StatusOK, entries}
}

func (c *call) createFork() answer {
	fork := find(c.repositories, func(r *Repository) bool { return r.Parent == c.repository && r.Owner == c.user })
	if fork == nil && c.repository.NoForks {
		return problem(http.StatusForbidden, "The repository exists, but forking is disabled.")
	}
	if fork == nil {
		var err error
		if fork, err = c.fork(c.request.Context(), c.repository, c.nextID(), c.user); err != nil {
			return problem(http.StatusInternalServerError, err.Error())
		}
		fork.Actions = true
	}
	return answer{http.StatusAccepted, c.repositoryView(fork)}
}

func (c *call) getActions() answer {
	return answer{http.StatusOK, view{"enabled": c.repository.Actions}}
}

func (c *call) setActions(form struct{ Enabled bool }) answer {
	c.repository.Actions = form.Enabled
	return answer{status: http.StatusNoContent}
}

func (c *call) getForkSettings() answer {
	if !c.repository.Private {
		return invalid("The repository is public")
	}
	return answer{http.StatusOK, all("run_workflows_from_fork_pull_requests send_write_tokens_to_workflows require_approval_for_fork_pr_workflows", false).
		and(view{"send_secrets_and_variables": c.repository.ForksGetSecrets})}
}

func (c *call) rulesetViews() (views []view) {
	for i, r := range c.repository.Rulesets {
		views = append(views, view{"id": i + 1, "name": "rules", "target": "push", "source": c.repository.FullName(), "enforcement": r.Enforcement})
	}
	return views
}

func (c *call) listRulesets() answer {
	if c.repository.Private && c.repository.FreePlan {
		return problem(http.StatusForbidden, "Upgrade to GitHub Pro or make this repository public to enable this feature.")
	}
	return page(c, c.rulesetViews(), 100, func(v view) view { return v })
}

func (c *call) getRuleset() answer {
	for i, v := range c.rulesetViews() {
		if strconv.Itoa(i+1) == c.name {
			if bypass := c.repository.Rulesets[i].Bypass; bypass != "" {
				v["current_user_can_bypass"] = bypass
			}
			return answer{http.StatusOK, v}
		}
	}
	return notFound
}

// ownForks answers a query for the forks of a repository that the viewer owns.
func (c *call) ownForks(fullName string) view {
	forks := []view{}
	for _, r := range c.repositories {
		if r.Owner == c.user && r.Parent != nil && r.Parent.FullName() == fullName {
			forks = append(forks, view{"nameWithOwner": r.FullName()})
		}
	}
	return view{"forks": view{"nodes": forks}}
}
