package forge

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/request"
)

const (
	// textFields are those of a [textNode].
	textFields = `body lastEditedAt author{__typename login ... on User{databaseId} ... on Bot{databaseId}}`

	textQuery = `query($ids:[ID!]!){nodes(ids:$ids){__typename ... on Comment{` + textFields + `}}}`
	editQuery = `query($ids:[ID!]!){nodes(ids:$ids){... on Issue{lastEditedAt timelineItems(itemTypes:[RENAMED_TITLE_EVENT],last:1){nodes{... on RenamedTitleEvent{createdAt}}}}` +
		` ... on PullRequest{lastEditedAt timelineItems(itemTypes:[RENAMED_TITLE_EVENT],last:1){nodes{... on RenamedTitleEvent{createdAt}}}}}}`
	eyesQuery = `mutation($id:ID!){addReaction(input:{subjectId:$id,content:EYES}){reaction{content}}}`
)

type variables struct {
	ID    string   `json:"id,omitempty"`
	IDs   []string `json:"ids,omitempty"`
	After string   `json:"after,omitempty"`
	Owner string   `json:"owner,omitempty"`
	Name  string   `json:"name,omitempty"`
}

// graphQL runs an operation. GitHub reports its failures with status 200; a
// node that is not found becomes a 404 here, and the rest count as an outage.
func graphQL[T any](ctx context.Context, c *Client, query string, with variables) (T, error) {
	type operation struct {
		Query     string    `json:"query"`
		Variables variables `json:"variables"`
	}
	type result struct {
		Data   T
		Errors []struct{ Type, Message string }
	}
	answer, header, err := send[result](ctx, c, call{method: http.MethodPost, path: graphQLPath, body: operation{query, with}})
	if err != nil || len(answer.Errors) == 0 {
		return answer.Data, err
	}
	failure := &Error{Request: "GraphQL", Message: answer.Errors[0].Message}
	switch now := time.Now(); {
	case answer.Errors[0].Type == "NOT_FOUND":
		failure.Status = http.StatusNotFound
	case strings.HasPrefix(answer.Errors[0].Type, "RATE_LIMIT") && header.Get("X-RateLimit-Remaining") == "0":
		failure.throttle(graphql, untilReset(header, now), now)
	case strings.HasPrefix(answer.Errors[0].Type, "RATE_LIMIT"):
		failure.throttle(graphql, retryAfter(header), now)
	case tooFast.MatchString(failure.Message):
		failure.throttle(writes, retryAfter(header), now)
	}
	c.pace.refused(failure, time.Now())
	return answer.Data, failure.fault()
}

type textNode struct {
	Body         *string
	LastEditedAt *time.Time
	Author       struct {
		Kind       string `json:"__typename"`
		Login      string
		DatabaseID int64
	}
}

// stood reports whether the text has been as it is since before a time.
func (n textNode) stood(before time.Time) bool {
	return n.Body != nil && (n.LastEditedAt == nil || n.LastEditedAt.Before(before))
}

// Text reads a source's body, author and edit state in one response. REST
// cannot tell an edit from other activity.
func (c *Client) Text(ctx context.Context, source request.Source) (request.Text, error) {
	data, err := graphQL[struct{ Nodes []textNode }](ctx, c, textQuery, variables{IDs: []string{source.NodeID}})
	switch {
	case IsGone(err) && len(data.Nodes) == 1:
		return request.Text{}, nil
	case err != nil:
		return request.Text{}, err
	case len(data.Nodes) != 1 || data.Nodes[0].Body == nil:
		// A null node without a reason is neither deleted nor unedited.
		return request.Text{}, (&Error{Request: "GraphQL", Message: "the text was not returned"}).fault()
	}
	n := data.Nodes[0]
	return request.Text{Exists: true, Edited: n.LastEditedAt != nil, Body: *n.Body, Author: request.Account{ID: n.Author.DatabaseID, Login: n.Author.Login}}, nil
}

// LastEdit is when a thread's title or description was last changed; zero for never.
func (c *Client) LastEdit(ctx context.Context, issue request.Thread) (time.Time, error) {
	type node struct {
		LastEditedAt  time.Time
		TimelineItems *struct {
			Nodes []struct{ CreatedAt time.Time }
		}
	}
	data, err := graphQL[struct{ Nodes []node }](ctx, c, editQuery, variables{IDs: []string{issue.NodeID}})
	if err != nil {
		return time.Time{}, err
	}
	if len(data.Nodes) != 1 || data.Nodes[0].TimelineItems == nil {
		return time.Time{}, (&Error{Request: "GraphQL", Message: "the issue was not returned"}).fault()
	}
	last := data.Nodes[0].LastEditedAt
	for _, renamed := range data.Nodes[0].TimelineItems.Nodes {
		if renamed.CreatedAt.After(last) {
			last = renamed.CreatedAt
		}
	}
	return last, nil
}
