package hub

import (
	"fmt"
	"net/http"
	"strings"
)

// A Check is a job of Actions with its log, or else a commit status with its description.
type Check struct {
	ID                int64
	Commit, Name, Log string
	Conclusion        string // success, failure, and so on
	IsStatus          bool
	// LogExpired says that GitHub no longer has the log.
	LogExpired bool
}

// AddCheck reports one for a commit.
func (h *Hub) AddCheck(r *Repository, check Check) { h.Change(func() { h.addCheck(r, check) }) }

func (h *Hub) addCheck(r *Repository, check Check) Check {
	check.ID = h.nextID()
	r.checks = append(r.checks, check)
	return check
}

type checkForm struct {
	Name, Conclusion string
	Commit           string `json:"head_sha"`
	Output           struct{ Text string }
}

// createCheckRun lets a writer stand in for Actions. The output's text is the log.
func (c *call) createCheckRun(form checkForm) answer {
	if !c.repository.writable(c.user) {
		return forbidden
	}
	return answer{http.StatusCreated, c.checkView(c.addCheck(c.repository, Check{Commit: form.Commit, Name: form.Name, Conclusion: form.Conclusion, Log: form.Output.Text}))}
}

func (c *call) checkViews(statuses bool, show func(Check) view) []view {
	views := []view{}
	for _, check := range c.repository.checks {
		if check.Commit == c.name && check.IsStatus == statuses {
			views = append(views, show(check))
		}
	}
	return views
}

// listCheckRuns lists superseded runs too: each has a suite of its own, and GitHub's filter works within one.
func (c *call) listCheckRuns() answer {
	runs := c.checkViews(false, c.checkView)
	return answer{http.StatusOK, view{"total_count": len(runs), "check_runs": page(c, runs, 100, func(v view) view { return v }).body}}
}

func (c *call) checkView(check Check) view {
	url := fmt.Sprintf("%s/check-runs/%d", c.apiURL(c.repository), check.ID)
	return all("url html_url details_url", url).and(all("started_at completed_at", founded)).and(view{
		"id": check.ID, "node_id": fmt.Sprint("CR_", check.ID), "head_sha": check.Commit, "name": check.Name, "status": "completed", "conclusion": check.Conclusion,
		"external_id": "", "check_suite": view{"id": check.ID + 1<<32}, "pull_requests": []view{},
		"output": all("title summary text", nil).and(view{"annotations_count": 0, "annotations_url": url + "/annotations"}),
		"app": all("external_url html_url", c.url).and(all("created_at updated_at", founded)).and(view{
			"id": 15368, "node_id": "A_1", "slug": "github-actions", "name": "GitHub Actions", "description": "", "owner": c.userView(c.repository.Owner), "permissions": view{}, "events": []string{},
		}),
	})
}

func (c *call) combinedStatus() answer {
	statuses := c.checkViews(true, func(check Check) view {
		return all("target_url avatar_url", nil).and(all("created_at updated_at", founded)).and(view{
			"id": check.ID, "node_id": fmt.Sprint("S_", check.ID), "url": c.url, "state": check.Conclusion, "context": check.Name, "description": check.Log,
		})
	})
	return answer{http.StatusOK, all("url commit_url", c.url).and(view{
		"state": "pending", "statuses": statuses, "sha": c.name, "total_count": len(statuses), "repository": c.repositoryView(c.repository),
	})}
}

// LogsPath is where the logs are, which GitHub keeps on another host.
const LogsPath = "/stored-logs/"

func (c *call) redirectToLog() answer {
	for _, check := range c.repository.checks {
		if fmt.Sprint(check.ID) == c.name && check.LogExpired {
			return problem(http.StatusGone, "Gone")
		}
	}
	c.header.Set("Location", c.url+LogsPath+c.name)
	return answer{http.StatusFound, nil}
}

// serveLog refuses a request with a token, as that other host does.
func (h *Hub) serveLog(w http.ResponseWriter, r *http.Request) {
	for _, repository := range h.repositories {
		for _, check := range repository.checks {
			if r.URL.Path == fmt.Sprint(LogsPath, check.ID) && r.Header.Get("Authorization") == "" {
				for line := range strings.Lines(check.Log) {
					fmt.Fprint(w, "2026-01-01T00:00:00.0000000Z ", line)
				}
				return
			}
		}
	}
	w.WriteHeader(http.StatusForbidden)
}
