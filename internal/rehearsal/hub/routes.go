package hub

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

const repo = "/repos/{owner}/{repo}"

// A route is named as in GitHub's API description. kind is that of the post
// that its {comment_id} or {review_id} names.
type route struct {
	name   string
	kind   Kind
	handle func(*call) answer
}

var routes = []route{
	{"GET /user", "", (*call).self},
	{"GET /users/{username}", "", (*call).account},
	{"GET /notifications", "", (*call).notifications},
	{"GET /user/repository_invitations", "", (*call).listInvitations},
	{"PATCH /user/repository_invitations/{invitation_id}", "", (*call).answerInvitation},
	{"DELETE /user/repository_invitations/{invitation_id}", "", (*call).answerInvitation},
	{"POST /graphql", "", with((*call).graphQL)},
	{"GET " + repo, "", (*call).getRepository},
	{"GET " + repo + "/collaborators/{username}/permission", "", (*call).permission},
	{"GET " + repo + "/git/ref/{ref}", "", (*call).getRef},
	{"GET " + repo + "/contents/{path}", "", (*call).listFolder},
	{"POST " + repo + "/forks", "", (*call).createFork},
	{"GET " + repo + "/actions/permissions", "", asAdmin((*call).getActions)},
	{"PUT " + repo + "/actions/permissions", "", asAdmin(with((*call).setActions))},
	{"GET " + repo + "/actions/permissions/fork-pr-workflows-private-repos", "", asAdmin((*call).getForkSettings)},
	{"GET " + repo + "/rulesets", "", (*call).listRulesets},
	{"GET " + repo + "/rulesets/{ruleset_id}", "", (*call).getRuleset},
	{"POST " + repo + "/check-runs", "", with((*call).createCheckRun)},
	{"GET " + repo + "/commits/{ref}/check-runs", "", (*call).listCheckRuns},
	{"GET " + repo + "/commits/{ref}/status", "", (*call).combinedStatus},
	{"GET " + repo + "/actions/jobs/{job_id}/logs", "", (*call).redirectToLog},

	{"GET " + repo + "/issues", "", (*call).listIssues},
	{"POST " + repo + "/issues", "", with((*call).createIssue)},
	{"GET " + repo + "/issues/{issue_number}", "", (*call).getIssue},
	{"PATCH " + repo + "/issues/{issue_number}", "", with(editThread((*call).getIssue))},
	{"GET " + repo + "/issues/{issue_number}/reactions", "", (*call).listReactions},
	{"POST " + repo + "/issues/{issue_number}/reactions", "", with((*call).addReaction)},
	{"GET " + repo + "/issues/{issue_number}/comments", Comment, listPosts(Comment)},
	{"POST " + repo + "/issues/{issue_number}/comments", Comment, with((*call).createComment)},
	{"GET " + repo + "/issues/comments", Comment, listPosts(Comment)},
	{"GET " + repo + "/issues/comments/{comment_id}", Comment, (*call).getPost},
	{"PATCH " + repo + "/issues/comments/{comment_id}", Comment, with((*call).editPost)},
	{"DELETE " + repo + "/issues/comments/{comment_id}", Comment, (*call).deletePost},
	{"GET " + repo + "/issues/comments/{comment_id}/reactions", Comment, (*call).listReactions},
	{"POST " + repo + "/issues/comments/{comment_id}/reactions", Comment, with((*call).addReaction)},

	{"POST " + repo + "/pulls", "", with((*call).createPull)},
	{"GET " + repo + "/pulls/{pull_number}", "", (*call).getPull},
	{"PATCH " + repo + "/pulls/{pull_number}", "", with(editThread((*call).getPull))},
	{"GET " + repo + "/pulls/{pull_number}/reviews", Review, listPosts(Review)},
	{"POST " + repo + "/pulls/{pull_number}/reviews", Review, with((*call).createReview)},
	{"GET " + repo + "/pulls/{pull_number}/reviews/{review_id}", Review, (*call).getPost},
	{"PUT " + repo + "/pulls/{pull_number}/reviews/{review_id}", Review, with((*call).editPost)},
	{"DELETE " + repo + "/pulls/{pull_number}/reviews/{review_id}", Review, (*call).deleteReview},
	{"POST " + repo + "/pulls/{pull_number}/reviews/{review_id}/events", Review, with((*call).submitReview)},
	{"GET " + repo + "/pulls/{pull_number}/reviews/{review_id}/comments", Review, listPosts(LineComment)},
	{"GET " + repo + "/pulls/{pull_number}/comments", LineComment, listPosts(LineComment)},
	{"POST " + repo + "/pulls/{pull_number}/comments", LineComment, with((*call).createLineComment)},
	{"POST " + repo + "/pulls/{pull_number}/comments/{comment_id}/replies", LineComment, with((*call).replyToLineComment)},
	{"GET " + repo + "/pulls/comments", LineComment, listPosts(LineComment)},
	{"GET " + repo + "/pulls/comments/{comment_id}", LineComment, (*call).getPost},
	{"PATCH " + repo + "/pulls/comments/{comment_id}", LineComment, with((*call).editPost)},
	{"DELETE " + repo + "/pulls/comments/{comment_id}", LineComment, (*call).deletePost},
	{"GET " + repo + "/pulls/comments/{comment_id}/reactions", LineComment, (*call).listReactions},
	{"POST " + repo + "/pulls/comments/{comment_id}/reactions", LineComment, with((*call).addReaction)},
}

// Routes names all that the Hub serves.
func Routes() (names []string) {
	for _, r := range routes {
		names = append(names, r.name)
	}
	return names
}

// match returns the values of a route's parameters, or nil if it is not the request's.
func (r route) match(request string) map[string]string {
	if request[:3] != r.name[:3] { // the method
		return nil
	}
	want, got := strings.Split(r.name, "/"), strings.Split(request, "/")
	if last := len(want) - 1; (want[last] == "{ref}" || want[last] == "{path}") && len(got) > last { // these hold slashes
		got = append(got[:last], strings.Join(got[last:], "/"))
	}
	if len(want) != len(got) {
		return nil
	}
	values := map[string]string{}
	for i, part := range want {
		name, isParameter := strings.CutPrefix(strings.TrimSuffix(part, "}"), "{")
		_, notNumber := strconv.ParseUint(got[i], 10, 63)
		if (!isParameter && part != got[i]) || (isParameter && strings.Contains(name, "_") && notNumber != nil) {
			return nil
		}
		values[name] = got[i]
	}
	return values
}

var repositoryPath = regexp.MustCompile(`^/(?:repos/([^/]+/[^/]+)|repositories/(\d+))(.*)$`)

func (c *call) pathByID() string {
	if c.repository == nil {
		return c.request.URL.Path
	}
	return "/repositories/" + strconv.FormatInt(c.repository.ID, 10) + repositoryPath.FindStringSubmatch(c.request.URL.Path)[3]
}

func (c *call) dispatch() (string, answer) {
	path := c.request.URL.Path
	if m := repositoryPath.FindStringSubmatch(path); m != nil {
		owner, name, _ := strings.Cut(m[1], "/")
		id, _ := strconv.ParseInt(m[2], 10, 64)
		c.repository = find(c.repositories, func(r *Repository) bool {
			return r.ID == id || (strings.EqualFold(r.Owner.Login, owner) && (strings.EqualFold(r.Name, name) || strings.EqualFold(r.FormerName, name)))
		})
		if c.repository == nil || c.repository.role(c.user) == "" {
			return "", notFound
		}
		if m[1] != "" && !strings.EqualFold(c.repository.FullName(), m[1]) {
			return "", c.redirect()
		}
		if c.repository.Archived && c.request.Method != http.MethodGet {
			return "", problem(http.StatusForbidden, "Repository was archived so is read-only.")
		}
		path = "/repos/" + c.repository.FullName() + m[3]
	}
	for _, r := range routes {
		if values := r.match(c.request.Method + " " + path); values != nil {
			if !c.resolve(r, values) {
				return r.name, notFound
			}
			return r.name, r.handle(c)
		}
	}
	return "", notFound
}

func (c *call) redirect() answer {
	c.header.Set("Location", strings.TrimSuffix(c.url+c.pathByID()+"?"+c.request.URL.RawQuery, "?"))
	if c.request.Method == http.MethodGet {
		return problem(http.StatusMovedPermanently, "Moved Permanently")
	}
	return problem(http.StatusTemporaryRedirect, "Moved Permanently")
}

// resolve finds what a path names, and reports whether all of it exists.
func (c *call) resolve(r route, values map[string]string) bool {
	c.name = values["username"] + values["ref"] + values["path"] + values["ruleset_id"] + values["invitation_id"] + values["job_id"]
	if given := values["issue_number"] + values["pull_number"]; given != "" {
		c.thread = find(c.repository.Threads, func(t *Thread) bool { return strconv.Itoa(t.Number) == given })
		if c.thread == nil || (values["pull_number"] != "" && c.thread.Head == "") {
			return false
		}
		c.post = c.thread.Description
	}
	if given := values["comment_id"] + values["review_id"]; given != "" {
		c.post = find(c.posts, func(p *Post) bool { return strconv.FormatInt(p.ID, 10) == given && p.Kind == r.kind && c.sees(p) })
		return c.post != nil
	}
	return true
}

// sees reports whether a post is within the request's path, and visible to its user.
func (c *call) sees(p *Post) bool {
	return (c.repository == nil || p.Thread.Repository == c.repository) && (c.thread == nil || p.Thread == c.thread) &&
		p.Thread.Repository.role(c.user) != "" && (!p.pending() || p.Author == c.user)
}
