package forge

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/minion-appliance/minion/engine/internal/request"
)

// precedes goes by the ID where two texts of one kind share a second.
func precedes(s, request request.Source) bool {
	return s.At.Before(request.At) || (s.At.Equal(request.At) && s.Kind == request.Kind && s.ID < request.ID)
}

// maxNodes is the most that GraphQL takes at once.
const maxNodes = 100

// AsAt returns the latest of some posts that were written before a request and
// have not been edited since, with each body as it was read with that knowledge.
func (c *Client) AsAt(ctx context.Context, posts []Post, asked request.Source) (stood []Post, err error) {
	posts = slices.DeleteFunc(slices.Clone(posts), func(p Post) bool { return p.Body == "" || !precedes(p.Source, asked) })
	posts = posts[max(0, len(posts)-maxNodes):]
	var ids []string
	for _, p := range posts {
		ids = append(ids, p.NodeID)
	}
	if ids == nil {
		return nil, nil
	}
	data, err := graphQL[struct{ Nodes []textNode }](ctx, c, textQuery, variables{IDs: ids})
	if len(data.Nodes) != len(posts) || (err != nil && !IsGone(err)) {
		return nil, cmp.Or(err, (&Error{Request: "GraphQL", Message: "the texts were not returned"}).fault())
	}
	for i, p := range posts {
		if n := data.Nodes[i]; n.stood(asked.At) {
			p.Body = *n.Body
			stood = append(stood, p)
		}
	}
	return stood, nil
}

const threadsQuery = `query($id:ID!,$after:String){node(id:$id){... on PullRequest{reviewThreads(first:50,after:$after){pageInfo{hasNextPage endCursor}
nodes{isResolved path line diffSide comments(first:50){nodes{url body publishedAt lastEditedAt author{login ... on User{databaseId}}}}}}}}}`

// A Discussion is a review thread. Its line is 0 if that is no longer in the diff.
type Discussion struct {
	Path    string
	Line    int
	Removed bool
	Posts   []Post
}

// Unresolved returns a pull request's open review threads as they stood at a
// request. One whose first comment has been edited since is left out.
func (c *Client) Unresolved(ctx context.Context, pull request.Thread, asked request.Source) (all []Discussion, _ error) {
	type comment struct {
		textNode
		URL         string
		PublishedAt *time.Time
	}
	type threads struct {
		PageInfo struct {
			HasNextPage bool
			EndCursor   string
		}
		Nodes []struct {
			IsResolved     bool
			Path, DiffSide string
			Line           int
			Comments       struct{ Nodes []comment }
		}
	}
	with := variables{ID: pull.NodeID}
	for range maxPages {
		data, err := graphQL[struct {
			Node struct{ ReviewThreads *threads }
		}](ctx, c, threadsQuery, with)
		page := data.Node.ReviewThreads
		if err != nil || page == nil {
			return nil, cmp.Or(err, (&Error{Request: "GraphQL", Message: "the review threads were not returned"}).fault())
		}
		for _, t := range page.Nodes {
			d := Discussion{Path: t.Path, Line: t.Line, Removed: t.DiffSide == "LEFT"}
			for i, each := range t.Comments.Nodes {
				// A review's comments have the second of its body, which may be the request.
				if each.PublishedAt != nil && !each.PublishedAt.After(asked.At) && each.stood(asked.At) && (i == 0 || d.Posts != nil) {
					d.Posts = append(d.Posts, Post{Source: request.Source{URL: each.URL}, Author: request.Account{ID: each.Author.DatabaseID, Login: each.Author.Login}, Body: *each.Body})
				}
			}
			if !t.IsResolved && d.Posts != nil {
				all = append(all, d)
			}
		}
		if with.After = page.PageInfo.EndCursor; !page.PageInfo.HasNextPage {
			break
		}
	}
	return all, nil
}
