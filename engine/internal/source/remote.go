package source

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/git"
)

// A remote is a mirror and where it is fetched from.
type remote struct {
	git.Repo
	url, token string
	stall      time.Duration // after which a silent fetch is ended
}

// credential is sent to url alone.
func credential(url, token string) git.Setting {
	return git.Setting{Key: "http." + url + ".extraHeader", Value: "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("x-access-token:"+token))}
}

// unreachable matches what Git says when the trouble is GitHub's or the network's.
var unreachable = regexp.MustCompile(`unable to access|Authentication failed|could not read Username|RPC failed|early EOF|too slow|unexpected disconnect|No space left`)

// progress matches the lines in which Git counts.
var progress = regexp.MustCompile(`[^\r\n]*(\r|, done\. *\n)`)

func (r remote) fetch(ctx context.Context, refspecs ...string) error {
	r.Settings = []git.Setting{
		credential(r.url, r.token),
		{Key: "core.fsync", Value: "committed"},
		{Key: "http.lowSpeedTime", Value: strconv.Itoa(max(1, int(r.stall.Seconds())))},
	}
	// With --progress, a server that takes long to make its pack is not silent.
	args := []string{"fetch", "--quiet", "--progress", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-maintenance", "--update-shallow", r.url}
	_, err := r.Run(ctx, append(args, refspecs...)...)
	failure, ok := errors.AsType[*git.Error](err)
	if !ok {
		return err
	}
	outage := unreachable.MatchString(failure.Said)
	failure.Said = progress.ReplaceAllString(failure.Said, "")
	if outage {
		return job.Retry(job.Outage, err)
	}
	return err
}

// need fetches a commit by its ID, unless the mirror has it.
func (r remote) need(ctx context.Context, commit string) error {
	if _, err := r.Run(ctx, "cat-file", "-e", commit+"^{commit}"); err == nil {
		return nil
	}
	return r.fetch(ctx, commit)
}

// mergeBase goes by the base branch as it is now. If that is gone, or has the
// head merged into it, it goes by the base that GitHub recorded.
func (r remote) mergeBase(ctx context.Context, pull request.Thread) (string, error) {
	base, err := r.Run(ctx, "merge-base", "refs/heads/"+pull.BaseBranch, pull.Head)
	if (err == nil && base != pull.Head) || !isCommitID(pull.Base) {
		return base, err
	}
	if err := r.need(ctx, pull.Base); err != nil {
		return "", fmt.Errorf("fetch the base: %w", err)
	}
	base, err = r.Run(ctx, "merge-base", pull.Base, pull.Head)
	if failure, ok := errors.AsType[*git.Error](err); ok && failure.Said == "" {
		return "", job.Refuse(job.SourceUnusable, "the pull request shares no history with its base")
	}
	return base, err
}
