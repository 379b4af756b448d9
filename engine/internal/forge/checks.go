package forge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/go-github/v66/github"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/text"
)

const (
	maxChecks, maxLogTail = 5, 16 << 10
	maxCheckPages         = 10
	downloadTimeout       = 2 * time.Minute
)

// FailedChecks returns the first few check runs and statuses that have failed on
// a commit, and how many more there are. One of Actions has the end of its log.
func (r *Repo) FailedChecks(ctx context.Context, commit string) (failed []job.FailedCheck, more int, _ error) {
	runs, err := r.latestRuns(ctx, commit)
	if err != nil {
		return nil, 0, err
	}
	combined, err := get[github.CombinedStatus](ctx, r.client, r.path("commits/%s/status?per_page=100", commit))
	if err != nil {
		return nil, 0, err
	}
	add := func(name string, log func() string) {
		if len(failed) == maxChecks {
			more++
			return
		}
		failed = append(failed, job.FailedCheck{Name: text.Line(name, 100), Log: log()})
	}
	for _, run := range runs {
		if run.GetConclusion() == "failure" || run.GetConclusion() == "timed_out" {
			add(run.GetName(), func() string { return r.checkLog(ctx, run) })
		}
	}
	for _, status := range combined.Statuses {
		if status.GetState() == "failure" || status.GetState() == "error" {
			add(status.GetContext(), status.GetDescription)
		}
	}
	// Actions reports a job that ran out of time as cancelled, but so it does the siblings of one that failed.
	for _, run := range runs {
		if run.GetConclusion() == "cancelled" {
			add(run.GetName(), func() string { return r.checkLog(ctx, run) + "\nThis check was cancelled, or ran out of time." })
		}
	}
	return failed, more, nil
}

// latestRuns returns the newest check run of each app and name. GitHub also lists those that a later suite has superseded.
func (r *Repo) latestRuns(ctx context.Context, commit string) (latest []*github.CheckRun, _ error) {
	for page := 1; page <= maxCheckPages; page++ {
		runs, err := get[github.ListCheckRunsResults](ctx, r.client, r.path("commits/%s/check-runs?per_page=100&page=%d", commit, page))
		if err != nil {
			return nil, err
		}
		for _, run := range runs.CheckRuns {
			at := slices.IndexFunc(latest, func(other *github.CheckRun) bool {
				return other.GetName() == run.GetName() && other.GetApp().GetID() == run.GetApp().GetID()
			})
			if at < 0 {
				latest = append(latest, run)
			} else if run.GetID() > latest[at].GetID() {
				latest[at] = run
			}
		}
		if runs.GetTotal() <= 100*page {
			break
		}
	}
	return latest, nil
}

// logNoise is what Actions puts before each line, and colours.
var logNoise = regexp.MustCompile(`(?m)^\x{FEFF}?\d{4}-\d\d-\d\dT[\d:.]+Z |\x1b\[[\d;]*m`)

func (r *Repo) checkLog(ctx context.Context, run *github.CheckRun) string {
	output := run.GetOutput()
	said := text.Clip(strings.TrimSpace(output.GetTitle()+"\n"+output.GetSummary()+"\n"+output.GetText()), maxLogTail/2)
	if run.GetApp().GetSlug() != "github-actions" {
		return said
	}
	log, err := r.client.download(ctx, r.path("actions/jobs/%d/logs", run.GetID()))
	switch {
	case Status(err) == http.StatusGone:
		return said + "\nThe log has expired."
	case Status(err) == http.StatusNotFound: // a workflow can make a check run that no job is behind
		return said + "\nGitHub has no log of this check."
	case err != nil:
		return said + "\nThe log could not be downloaded."
	}
	// What follows the last error is the runner's clean-up.
	if at := strings.LastIndex(log, "##[error]"); at >= 0 {
		line, _, _ := strings.Cut(log[at:], "\n")
		log = log[:at] + line
	}
	log = logNoise.ReplaceAllString(log, "")
	return strings.TrimSpace(said + "\n" + strings.ToValidUTF8(log[max(0, len(log)-maxLogTail):], ""))
}

// download returns the end of a file to which GitHub redirects. The host of that is not sent the token.
func (c *Client) download(ctx context.Context, path string) (string, error) {
	_, header, err := send[struct{}](ctx, c, call{method: http.MethodGet, path: path})
	to, malformed := url.Parse(header.Get("Location"))
	if Status(err) != http.StatusFound || malformed != nil || (to.Scheme != "https" && !c.isOwn(to)) {
		return "", fmt.Errorf("GitHub names no file: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, to.String(), nil)
	if err != nil {
		return "", err
	}
	resp, err := c.files.RoundTrip(r)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	end := text.NewTail(16 * maxLogTail)
	if _, err = io.Copy(end, resp.Body); err == nil && resp.StatusCode != http.StatusOK {
		err = errors.New(resp.Status)
	}
	return end.String(), err
}
