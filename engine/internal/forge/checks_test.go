package forge

import (
	"bytes"
	"io"
	"net/http"
	"testing"

	"github.com/google/go-github/v66/github"

	"github.com/minion-appliance/minion/internal/expect"
)

func TestLogOfAnySizeGivesItsEnd(t *testing.T) {
	repo, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/log" {
			answering(http.StatusFound, "", "Location", "http://"+r.Host+"/log")(w, r)
			return
		}
		_, _ = w.Write(bytes.Repeat([]byte("chatter\n"), maxResponseBytes/8+1))
		_, _ = io.WriteString(w, "the cause\n")
	})
	expect.Contains(t, repo.checkLog(t.Context(), &github.CheckRun{App: &github.App{Slug: new("github-actions")}}), "the cause")
}
