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

const (
	commentFields = `{nodes{url publishedAt ` + textFields + `}}`
	threadsQuery  = `query($id:ID!,$after:String){node(id:$id){... on PullRequest{reviewThreads(first:50,after:$after){pageInfo{hasNextPage endCursor}
nodes{isResolved path diffSide line startLine originalLine originalStartLine opening:comments(first:1)` + commentFields + ` latest:comments(last:100)` + commentFields + `}}}}}`
)

// A Discussion is a review thread, with its first comment and the latest hundred.
type Discussion struct {
	Anchor   request.Anchor
	Resolved bool
	Posts    []Post
}

type threadComment struct {
	textNode
	URL         string
	PublishedAt *time.Time
}

type threadNode struct {
	lines
	IsResolved      bool
	Path, DiffSide  string
	Opening, Latest struct{ Nodes []threadComment }
}

// asAt returns the thread as it stood at a request. It has no posts if its first comment is newer, or has been edited since.
func (t threadNode) asAt(asked request.Source) Discussion {
	d := Discussion{Anchor: t.anchor(t.Path, t.DiffSide), Resolved: t.IsResolved}
	comments := slices.CompactFunc(slices.Concat(t.Opening.Nodes, t.Latest.Nodes), func(a, b threadComment) bool { return a.URL == b.URL })
	for i, c := range comments {
		// A review's comments have the second of its body, which may be the request.
		if c.PublishedAt != nil && !c.PublishedAt.After(asked.At) && c.stood(asked.At) {
			author := request.Account{ID: c.Author.DatabaseID, Login: c.Author.Login}
			d.Posts = append(d.Posts, Post{Source: request.Source{URL: c.URL}, Author: author, ByApp: c.Author.Kind == "Bot", Body: *c.Body})
		} else if i == 0 {
			break
		}
	}
	return d
}

// Discussions returns a pull request's review threads as they stood at a request.
func (c *Client) Discussions(ctx context.Context, pull request.Thread, asked request.Source) (all []Discussion, _ error) {
	type threads struct {
		PageInfo struct {
			HasNextPage bool
			EndCursor   string
		}
		Nodes []threadNode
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
			if d := t.asAt(asked); d.Posts != nil {
				all = append(all, d)
			}
		}
		if with.After = page.PageInfo.EndCursor; !page.PageInfo.HasNextPage {
			break
		}
	}
	return all, nil
}
