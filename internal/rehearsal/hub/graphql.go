package hub

import (
	"fmt"
	"net/http"
	"strings"
)

type graphQLForm struct {
	Query     string
	Variables struct {
		ID, After, Owner, Name string
		IDs                    []string
	}
}

func (p *Post) nodeID() string { return fmt.Sprintf("%s_%d", p.Kind, p.ID) }

// graphQL knows the operations by their one top-level field. As on GitHub,
// failures come with status 200, beside null data.
func (c *call) graphQL(form graphQLForm) answer {
	var errors []view
	node := func(id string) *Post {
		p := find(c.posts, func(p *Post) bool { return p.nodeID() == id && c.sees(p) })
		if p == nil {
			errors = append(errors, view{"type": "NOT_FOUND", "message": fmt.Sprintf("Could not resolve to a node with the global id of '%s'", id)})
		}
		return p
	}
	var data view
	switch {
	case strings.Contains(form.Query, "nodes(ids:"):
		var nodes []view
		for _, id := range form.Variables.IDs {
			nodes = append(nodes, nodeView(node(id), form.Query))
		}
		data = view{"nodes": nodes}
	case strings.Contains(form.Query, "reviewThreads("):
		data = view{"node": nil}
		if p := node(form.Variables.ID); p != nil {
			data = view{"node": c.reviewThreads(p.Thread, form)}
		}
	case strings.Contains(form.Query, "forks(") && strings.Contains(form.Query, "affiliations:[OWNER]"):
		data = view{"repository": c.ownForks(form.Variables.Owner + "/" + form.Variables.Name)}
	case strings.Contains(form.Query, "addReaction(") && strings.Contains(form.Query, "EYES"):
		data = view{"addReaction": nil}
		if c.post = node(form.Variables.ID); c.post != nil && c.post.Thread.Locked {
			errors = append(errors, view{"type": "FORBIDDEN", "message": "The issue is locked."})
		} else if c.post != nil {
			c.addReaction(struct{ Content string }{"eyes"})
			data = view{"addReaction": view{"reaction": view{"content": "EYES"}}}
		}
	default:
		errors = append(errors, view{"message": "the rehearsal does not know this operation"})
	}
	if errors != nil {
		return answer{http.StatusOK, view{"data": data, "errors": errors}}
	}
	return answer{http.StatusOK, view{"data": data}}
}

func nodeView(p *Post, query string) view {
	if p == nil {
		return nil
	}
	var author view
	if !p.Author.Deleted {
		author = view{"login": strings.TrimSuffix(p.Author.Login, "[bot]"), "__typename": p.Author.Kind}
		if strings.Contains(query, "on "+p.Author.Kind+"{databaseId}") {
			author["databaseId"] = p.Author.ID
		}
	}
	renames := []view{}
	if !p.Thread.RenamedAt.IsZero() {
		renames = append(renames, view{"createdAt": p.Thread.RenamedAt})
	}
	return view{"timelineItems": view{"nodes": renames}, "__typename": p.Kind, "body": p.Body, "lastEditedAt": orNull(p.EditedAt), "author": author}
}
