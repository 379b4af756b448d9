package forge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/google/go-github/v66/github"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/text"
)

const (
	maxChecks, maxLogTail = 5, 16 << 10
	maxCheckPages         = 10
)

// FailedChecks returns the first few check runs and statuses that have failed on
// a commit, and how many more there are. One of Actions has the end of its log.
func (r *Repo) FailedChecks(ctx context.Context, commit string) (failed []job.FailedCheck, more int, _ error) {
	add := func(name string, log func() string) {
		if len(failed) == maxChecks {
			more++
			return
		}
		failed = append(failed, job.FailedCheck{Name: text.Line(name, 100), Log: log()})
	}
	for page := 1; page <= maxCheckPages; page++ {
		runs, err := get[github.ListCheckRunsResults](ctx, r.client, r.path("commits/%s/check-runs?per_page=100&page=%d", commit, page))
		if err != nil {
			return nil, 0, err
		}
		for _, run := range runs.CheckRuns {
			if run.GetConclusion() == "failure" || run.GetConclusion() == "timed_out" {
				add(run.GetName(), func() string { return r.checkLog(ctx, run) })
			}
		}
		if runs.GetTotal() <= 100*page {
			break
		}
	}
	combined, err := get[github.CombinedStatus](ctx, r.client, r.path("commits/%s/status?per_page=100", commit))
	for _, status := range combined.Statuses {
		if status.GetState() == "failure" || status.GetState() == "error" {
			add(status.GetContext(), status.GetDescription)
		}
	}
	return failed, more, err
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
	if err != nil {
		return said + "\nThe log cannot be read; it may have expired."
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
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, to.String(), nil)
	if err != nil {
		return "", err
	}
	resp, err := c.http.Transport.RoundTrip(r)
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
