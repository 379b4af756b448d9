package hub

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
)

// WorkflowTimeout is a reason for which GitHub now and then rejects a sound push.
const WorkflowTimeout = "Unable to determine if workflow can be created or updated due to timeout; `workflows` scope may be required."

// RejectPush has the next push rejected for a reason.
func (h *Hub) RejectPush(reason string) {
	h.Change(func() { h.pushRefusals = append(h.pushRefusals, reason) })
}

// refUpdate matches the first command of a push: the old commit, the new one and the ref.
var refUpdate = regexp.MustCompile(`([0-9a-f]{40}) ([0-9a-f]{40}) (refs/[^\x00]+)\x00`)

// receive lets Git apply a push, and takes it back if GitHub would have rejected it.
func (h *Hub) receive(ctx context.Context, w http.ResponseWriter, target *Repository, user *User, sent []byte, apply func(http.ResponseWriter)) {
	answer := httptest.NewRecorder()
	apply(answer)
	h.Change(func() {
		if update := refUpdate.FindSubmatch(sent); update != nil {
			before, after, ref := string(update[1]), string(update[2]), string(update[3])
			if reason := h.pushRefusal(ctx, target, user, after, ref); reason != "" {
				_, _ = target.Git.Run(ctx, "update-ref", ref, before) // zeros delete it
				answer.Body.Reset()
				report := packet("unpack ok\n") + packet("ng "+ref+" "+reason+"\n") + "0000"
				answer.Body.WriteString(packet("\x01"+report) + "0000")
			}
		}
		h.followPushes(ctx, target)
	})
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

// packet frames a line of Git's protocol.
func packet(line string) string { return fmt.Sprintf("%04x%s", len(line)+4, line) }

// pushRefusal returns why a ref may not be moved to a commit, or "". Without the
// scope workflow, a push may bring only workflow files that another branch has.
func (h *Hub) pushRefusal(ctx context.Context, target *Repository, user *User, commit, ref string) (reason string) {
	if len(h.pushRefusals) > 0 {
		reason, h.pushRefusals = h.pushRefusals[0], h.pushRefusals[1:]
		return reason
	}
	if strings.Contains(user.Scopes, "workflow") {
		return ""
	}
	workflows := func(commit string) string {
		listing, _ := target.Git.Run(ctx, "ls-tree", "-r", commit, ".github/workflows/")
		return listing
	}
	var known strings.Builder
	branches, _ := target.Git.Run(ctx, "for-each-ref", "--format=%(refname)", "refs/heads")
	for branch := range strings.FieldsSeq(branches) {
		if branch != ref {
			known.WriteString(workflows(branch) + "\n")
		}
	}
	for entry := range strings.Lines(workflows(commit)) {
		if _, path, _ := strings.Cut(strings.TrimSpace(entry), "\t"); !strings.Contains(known.String(), entry) {
			return fmt.Sprintf("refusing to allow a Personal Access Token to create or update workflow `%s` without `workflow` scope", path)
		}
	}
	return ""
}

// followPushes moves the pull requests whose branches are in pushed.
func (h *Hub) followPushes(ctx context.Context, pushed *Repository) {
	for _, base := range h.repositories {
		for _, t := range base.Threads {
			if t.HeadRepository != pushed {
				continue
			}
			if head, err := pushed.Git.Run(ctx, "rev-parse", "--verify", "refs/heads/"+t.HeadBranch); err == nil && head != t.Head {
				if _, err := base.Git.Run(ctx, "fetch", "--quiet", pushed.Git.GitDir, "+"+head+":"+PullRef(t.Number)); err == nil {
					t.Head, t.UpdatedAt = head, h.now()
					t.markOutdated(ctx)
				}
			}
		}
	}
}

// markOutdated marks the line comments whose line the head has changed.
func (t *Thread) markOutdated(ctx context.Context) {
	line := func(commit string, at Anchor) string {
		file, _ := t.Repository.Git.Run(ctx, "show", commit+":"+at.Path)
		if lines := strings.Split(file, "\n"); at.Line > 0 && at.Line <= len(lines) {
			return lines[at.Line-1]
		}
		return ""
	}
	for _, p := range t.posts {
		if p.Kind == LineComment && p.Side == "RIGHT" && line(p.Commit, p.Anchor) != line(t.Head, p.Anchor) {
			p.Outdated = true
		}
	}
}
