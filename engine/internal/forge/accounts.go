package forge

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/google/go-github/v66/github"

	"github.com/minion-appliance/minion/engine/internal/request"
)

func account(user *github.User) request.Account {
	return request.Account{ID: user.GetID(), Login: user.GetLogin()}
}

// An Identity is the account behind the token.
type Identity struct {
	request.Account
	// Scopes is nil for a token that has none to state, as a fine-grained one.
	Scopes []string
}

// Self says whose token the client has.
func (c *Client) Self(ctx context.Context) (Identity, error) {
	user, header, err := send[*github.User](ctx, c, call{method: http.MethodGet, path: "user"})
	identity := Identity{Account: account(user)}
	if stated := header.Values("X-OAuth-Scopes"); stated != nil {
		identity.Scopes = append([]string{}, strings.Fields(strings.ReplaceAll(strings.Join(stated, " "), ",", " "))...)
	}
	return identity, err
}

// Account looks a login up.
func (c *Client) Account(ctx context.Context, login string) (request.Account, error) {
	user, err := get[*github.User](ctx, c, "users/"+escapeLogin(login))
	return account(user), err
}

// escapeLogin also escapes dots, which a path would otherwise resolve.
func escapeLogin(login string) string { return strings.ReplaceAll(url.PathEscape(login), ".", "%2E") }

// A Repo is the client for one repository.
type Repo struct {
	request.Repository
	// Writable says that the bot can push, without which it cannot look permissions up.
	Writable bool

	parentID int64
	root     string // of its fork network, if it is a fork
	client   *Client
}

// Repo looks a repository up. The name may be an old one, or may have passed
// to another repository, so compare the ID.
func (c *Client) Repo(ctx context.Context, name string) (*Repo, error) {
	if !request.IsRepositoryName(name) {
		return nil, fmt.Errorf("%q is not a repository; give it as owner/name", name)
	}
	found, err := confirm[*github.Repository](ctx, c, "repos/"+name)
	if err != nil {
		return nil, err
	}
	if !request.IsRepositoryName(found.GetFullName()) {
		return nil, fmt.Errorf("GitHub calls %s %q, which is not a repository's name", name, found.GetFullName())
	}
	page := c.webURL() + found.GetFullName()
	return &Repo{client: c, parentID: found.GetParent().GetID(), root: found.GetSource().GetFullName(), Writable: found.GetPermissions()["push"], Repository: request.Repository{
		ID: found.GetID(), OwnerID: found.GetOwner().GetID(), Name: found.GetFullName(),
		Private: found.GetPrivate(), Archived: found.GetArchived(), Size: int64(found.GetSize()) << 10,
		DefaultBranch: found.GetDefaultBranch(), URL: page, CloneURL: page + ".git",
	}}, nil
}

// webURL follows from the configured address and from no response, since Git
// is sent the token there.
func (c *Client) webURL() string {
	if root, enterprise := strings.CutSuffix(c.base.String(), "api/v3/"); enterprise {
		return root
	}
	return strings.Replace(c.base.String(), "://api.", "://", 1)
}

func (r *Repo) path(format string, args ...any) string {
	return "repos/" + r.Name + "/" + fmt.Sprintf(format, args...)
}

// Grant looks up what a login may do. One that is no user, as an app is not, may do nothing.
func (r *Repo) Grant(ctx context.Context, login string) (request.Grant, error) {
	level, err := confirm[*github.RepositoryPermissionLevel](ctx, r.client, r.path("collaborators/%s/permission", escapeLogin(login)))
	switch {
	case Status(err) == http.StatusNotFound:
		return request.Grant{}, nil
	case Status(err) == http.StatusForbidden && !r.Writable:
		return request.Grant{}, fmt.Errorf("%w (the bot needs write access to %s to look permissions up)", err, r.Name)
	}
	// "permission" folds maintain into write, and "role_name" is a custom role's own name.
	permission := request.Permission(level.GetPermission())
	if permission == request.Write && (level.GetRoleName() == string(request.Maintain) || level.GetUser().GetPermissions()["maintain"]) {
		permission = request.Maintain
	}
	return request.Grant{AccountID: level.GetUser().GetID(), Permission: permission}, err
}

// Author is the name and address under which GitHub credits a commit to an account.
func (c *Client) Author(a request.Account) string {
	web, _ := url.Parse(c.webURL()) // it is made from a URL
	return fmt.Sprintf("%s <%d+%[1]s@users.noreply.%[3]s>", a.Login, a.ID, web.Hostname())
}
