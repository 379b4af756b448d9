package hub

import (
	"cmp"
	"net/http"
	"strings"
)

func (c *call) self() answer { return answer{http.StatusOK, c.profileView(c.user)} }

func (c *call) named() *User {
	return find(c.users, func(u *User) bool { return strings.EqualFold(u.Login, c.name) && !u.Deleted })
}

func (c *call) account() answer {
	if u := c.named(); u != nil {
		return answer{http.StatusOK, c.profileView(u)}
	}
	return notFound
}

func (c *call) getRepository() answer { return answer{http.StatusOK, c.repositoryView(c.repository)} }

func (c *call) permission() answer {
	u := c.named()
	switch {
	case !c.repository.writable(c.user):
		return problem(http.StatusForbidden, "Must have push access to view collaborator permission.")
	case u == nil || u.Kind != "User":
		return problem(http.StatusNotFound, c.name+" is not a user")
	}
	role := c.repository.role(u)
	permission := map[string]string{"": "none", "read": "read", "triage": "read", "write": "write", "maintain": "write", "admin": "admin"}[role]
	name := cmp.Or(c.repository.CustomRoles[u], role)
	rights := view{"pull": role != "", "push": c.repository.writable(u), "maintain": role == "maintain" || role == "admin", "admin": role == "admin"}
	user := c.userView(u).and(view{"role_name": name, "permissions": rights})
	return answer{http.StatusOK, view{"permission": permission, "role_name": name, "user": user}}
}
