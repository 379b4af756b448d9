package forge

import (
	"net/http"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/expect"
)

func TestGraphQLsLimitLastsUntilItsResetAndSparesREST(t *testing.T) {
	reset := strconv.FormatInt(time.Now().Unix()+1800, 10)
	limited := answering(200, `{"errors":[{"type":"RATE_LIMITED"}]}`, "X-RateLimit-Resource", "graphql", "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", reset)
	repo, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			limited(w, r)
		} else {
			answering(200, "{}")(w, r)
		}
	})
	_, err := repo.client.Text(t.Context(), request.Source{})
	expect.Equal(t, "minutes to wait", time.Until(failure(t, err).RetryAt).Round(time.Minute).Minutes(), 30)
	_, err = repo.client.Self(t.Context())
	expect.NoError(t, err)
}

func TestThrottlingBy422HoldsUpEveryWriteAndNoRead(t *testing.T) {
	repo, asked := serve(t, answering(422, `{"message":"Validation Failed","errors":[{"code":"abuse"}]}`))
	_, err := repo.Comment(t.Context(), 1, "text")
	expect.Equal(t, "it is a certain rejection", failure(t, err).Rejected(), true)
	expect.Error(t, repo.client.AwaitWrite(t.Context()), "rate limited until")
	_, _ = repo.client.Self(t.Context())
	expect.Equal(t, "requests", asked.Load(), 2)
}

func TestRateLimitIsNotBlamedOnTheBotsAccess(t *testing.T) {
	repo, _ := serve(t, answering(403, `{"message":"API rate limit exceeded"}`))
	repo.Writable = true
	_, err := repo.Grant(t.Context(), "writer")
	expect.Lacks(t, err.Error(), "write access")
}

func TestWritesAreASecondApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, err := New("https://api.github.com/", nil, nil)
		expect.NoError(t, err)
		began := time.Now()
		for range 12 {
			expect.NoError(t, c.AwaitWrite(t.Context()))
		}
		expect.Equal(t, "the time for 12 writes", time.Since(began), 10*time.Second)
	})
}
