package hub

import "net/http"

// NodeLag is the fault of a GraphQL API that is behind REST and the webhooks, as
// GitHub's can be for a new post: the next few queries cannot resolve their node.
func NodeLag(queries int) Fault {
	return Fault{
		Match: "^POST .*/graphql$", Times: queries, Status: http.StatusOK,
		Body: `{"data":{"nodes":[null]},"errors":[{"type":"NOT_FOUND","path":["nodes",0],` +
			`"message":"Could not resolve to a node with the global id"}]}`,
	}
}
