//go:build linux

package tests

import (
	"fmt"
	"testing"
	"time"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

func TestFieldThreadCommentsGiveEachLineCommentsPlace(t *testing.T) {
	w := newWorld(t)
	first := w.api(w.Writer, "POST", repoPath+"/pulls/2/comments", fields{"path": "cart.go", "line": 22, "commit_id": w.Pull.Head, "body": "Is this safe?"})
	w.api(w.Reader, "POST", fmt.Sprintf("%s/pulls/2/comments/%d/replies", repoPath, first), fields{"body": "I doubt it."})
	w.Hub.Advance(time.Second)
	w.play(model.Script{Tools: []model.ToolUse{{Name: "thread_comments"}}})
	w.ask()
	w.once()
	expect.Contains(t, w.outputs()[0], "cart.go:22", "in reply to writer: reader wrote")
}
