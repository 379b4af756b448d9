package hub

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A view is a JSON object of GitHub's. These are tables rather than types: most
// of their members are there only because GitHub's description requires them.
type view map[string]any

func (v view) and(more view) view {
	maps.Copy(v, more)
	return v
}

// all gives each of the names the same value.
func all(names string, value any) view {
	v := view{}
	for name := range strings.FieldsSeq(names) {
		v[name] = value
	}
	return v
}

// links gives each of the names a URL below base.
func links(base, names string) view {
	v := view{}
	for name := range strings.FieldsSeq(names) {
		v[name+"_url"] = base + "/" + name
	}
	return v
}

func hrefs(url, names string) view { return all(names, view{"href": url}) }

func orNull[T comparable](value T) any {
	var zero T
	if value == zero {
		return nil
	}
	return value
}

var founded = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

func (c *call) userView(u *User) view {
	if u.Deleted {
		return nil
	}
	url := c.url + "/users/" + strings.NewReplacer("[", "%5B", "]", "%5D").Replace(u.Login)
	return links(url, "avatar events followers following gists html organizations received_events repos starred subscriptions").and(view{
		"id": u.ID, "node_id": fmt.Sprint("U_", u.ID), "login": u.Login, "type": u.Kind, "user_view_type": "public", "site_admin": false, "gravatar_id": "", "url": url,
	})
}

func (c *call) profileView(u *User) view {
	return c.userView(u).and(all("bio blog company email hireable location name", nil)).
		and(all("followers following public_gists public_repos", 0)).and(all("created_at updated_at", founded))
}

func (c *call) apiURL(r *Repository) string  { return c.url + "/repos/" + r.FullName() }
func (c *call) pageURL(r *Repository) string { return c.url + "/" + r.FullName() }

func (c *call) repositoryView(r *Repository) view {
	if r == nil {
		return nil
	}
	v := links(c.apiURL(r), `archive assignees blobs branches collaborators comments commits compare contents contributors deployments
		downloads events forks git_commits git_refs git_tags hooks issue_comment issue_events issues keys labels languages merges milestones
		notifications pulls releases stargazers statuses subscribers subscription tags teams trees`).
		and(all("description homepage language mirror_url license", nil)).
		and(all("has_downloads has_projects has_wiki has_pages has_discussions disabled", false)).
		and(all("forks forks_count open_issues open_issues_count stargazers_count watchers watchers_count network_count subscribers_count", 0)).
		and(all("created_at updated_at pushed_at", founded)).
		and(all("clone_url git_url ssh_url svn_url", c.pageURL(r)+".git")).
		and(view{
			"id": r.ID, "node_id": fmt.Sprint("R_", r.ID), "name": r.Name, "full_name": r.FullName(), "owner": c.userView(r.Owner),
			"private": r.Private, "archived": r.Archived, "fork": r.Parent != nil, "has_issues": true, "size": r.SizeKiB,
			"default_branch": r.DefaultBranch, "url": c.apiURL(r), "html_url": c.pageURL(r),
			"permissions": view{"admin": r.role(c.user) == "admin", "push": r.writable(c.user), "pull": true},
		})
	if r.Parent != nil {
		root := r.Parent
		for root.Parent != nil {
			root = root.Parent
		}
		v.and(view{"parent": c.repositoryView(r.Parent), "source": c.repositoryView(root)})
	}
	return v
}

func (c *call) threadURL(t *Thread, collection string) string {
	return fmt.Sprintf("%s/%s/%d", c.apiURL(t.Repository), collection, t.Number)
}

// textView holds what all kinds of post have.
func (c *call) textView(p *Post) view {
	page, association := "issues", "NONE"
	if p.Thread.Head != "" {
		page = "pull"
	}
	if r := p.Thread.Repository; r.Roles[p.Author] != "" && !slices.Contains(r.PrivateMembers, p.Author) {
		association = "COLLABORATOR"
	}
	url := fmt.Sprintf("%s/%s/%d", c.pageURL(p.Thread.Repository), page, p.Thread.Number)
	if fragment := (map[Kind]string{Comment: "#issuecomment-", Review: "#pullrequestreview-", LineComment: "#discussion_r"})[p.Kind]; fragment != "" {
		url += fragment + strconv.FormatInt(p.ID, 10)
	}
	v := view{"id": p.ID, "node_id": p.nodeID(), "user": c.userView(p.Author), "body": p.Body, "html_url": url, "author_association": association}
	if p.NullBody {
		v["body"] = nil
	}
	if p.Kind != Review {
		v.and(view{"created_at": p.CreatedAt, "updated_at": p.UpdatedAt})
	}
	return v
}

func (c *call) threadView(t *Thread) view {
	labels := []view{}
	for i, name := range t.Labels {
		labels = append(labels, view{
			"id": i + 1, "node_id": "L_" + name, "url": c.apiURL(t.Repository) + "/labels/" + strconv.Itoa(i), "name": name, "color": "ededed", "default": false,
		}.and(all("description archived_at archived_by", nil)))
	}
	return c.textView(t.Description).and(all("assignee milestone closed_at", nil)).
		and(view{"number": t.Number, "title": t.Title, "state": t.state(), "locked": t.Locked, "labels": labels, "comments": c.count(t, Comment), "updated_at": t.UpdatedAt})
}

func (c *call) count(t *Thread, kind Kind) (n int) {
	for _, p := range t.posts {
		if p.Kind == kind {
			n++
		}
	}
	return n
}

func (c *call) issueView(t *Thread) view {
	url := c.threadURL(t, "issues")
	v := c.threadView(t).and(links(url, "comments events labels")).and(view{"url": url, "repository_url": c.apiURL(t.Repository)})
	if t.Head != "" {
		v["pull_request"] = all("url html_url diff_url patch_url", c.threadURL(t, "pulls"))
	}
	return v
}

func (c *call) pullView(t *Thread) view {
	branch := func(r *Repository, name, commit string) view {
		if r == nil {
			return all("label user repo", nil).and(view{"ref": name, "sha": commit})
		}
		return view{"label": r.Owner.Login + ":" + name, "ref": name, "sha": commit, "user": c.userView(r.Owner), "repo": c.repositoryView(r)}
	}
	url := c.threadURL(t, "pulls")
	return c.threadView(t).and(links(url, "comments commits diff patch review_comment review_comments statuses")).
		and(all("merge_commit_sha merged_at merged_by auto_merge mergeable", nil)).and(all("merged maintainer_can_modify", false)).
		and(all("additions deletions changed_files commits", 0)).
		and(view{
			"id":  t.Description.ID + 1<<32, // not the ID that it has as an issue
			"url": url, "issue_url": c.threadURL(t, "issues"), "mergeable_state": "unknown", "review_comments": c.count(t, LineComment),
			"head": branch(t.HeadRepository, t.HeadBranch, t.Head), "base": branch(t.Repository, t.BaseBranch, t.Base),
			"_links": hrefs(url, "comments commits statuses html issue review_comments review_comment self"),
		})
}

func (c *call) postView(p *Post) view {
	v, api, pull := c.textView(p), c.apiURL(p.Thread.Repository), c.threadURL(p.Thread, "pulls")
	switch p.Kind {
	case Review:
		if !p.pending() {
			v["submitted_at"] = p.SubmittedAt
		}
		return v.and(view{"state": p.State, "commit_id": p.Commit, "pull_request_url": pull, "_links": hrefs(pull, "html pull_request")})
	case LineComment:
		if p.ReplyTo != nil {
			v["in_reply_to_id"] = p.ReplyTo.ID
		}
		if !p.Outdated {
			v.and(view{"line": p.Line, "start_line": orNull(p.StartLine)})
		}
		return v.and(all("commit_id original_commit_id", p.Commit)).and(all("position original_position", 1)).and(view{
			"url": fmt.Sprintf("%s/pulls/comments/%d", api, p.ID), "pull_request_url": pull, "pull_request_review_id": p.Review.ID,
			"path": p.Path, "original_line": p.Line, "side": p.Side, "original_start_line": orNull(p.StartLine), "start_side": orNull(p.StartSide),
			"diff_hunk": "", "_links": hrefs(pull, "self html pull_request"),
		})
	}
	return v.and(view{"url": fmt.Sprintf("%s/issues/comments/%d", api, p.ID), "issue_url": c.threadURL(p.Thread, "issues")})
}

func (c *call) reactionView(r Reaction) view {
	return view{"id": r.ID, "node_id": fmt.Sprint("REA_", r.ID), "user": c.userView(r.User), "content": r.Content, "created_at": r.At}
}

func (c *call) noticeView(n *notice) view {
	collection := "issues"
	if n.thread.Head != "" {
		collection = "pulls"
	}
	url := fmt.Sprintf("%s/notifications/threads/%d", c.url, n.id)
	repository := c.repositoryView(n.thread.Repository)
	delete(repository, "permissions")
	return view{
		"id": strconv.FormatInt(n.id, 10), "unread": true, "reason": n.reason, "updated_at": n.updatedAt, "last_read_at": nil,
		"subject":    view{"title": n.thread.Title, "type": n.thread.Description.Kind, "url": c.threadURL(n.thread, collection), "latest_comment_url": nil},
		"repository": repository, "url": url, "subscription_url": url + "/subscription",
	}
}
