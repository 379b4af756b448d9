package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/sandbox"
)

// A session is what a CLI has said of a conversation.
type session struct {
	id    string
	usage modelapi.Usage // both CLIs count on when they resume
}

var isUUID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`).MatchString

func (w *workspace) conversationDir(name string) string {
	return filepath.Join(w.dir, "conversation-"+name)
}

// converse readies a call's conversation, and returns the session to resume, if any.
func (w *workspace) converse(call Call) (resume string, err error) {
	if dir := w.conversationDir(call.Conversation); !call.Resume || call.Transcript != nil {
		err = errors.Join(sandbox.Remove(dir), os.Mkdir(dir, 0o755))
		if t := call.Transcript; t != nil && err == nil {
			w.sessions[call.Conversation], err = session{t.Session, t.Usage}, layTranscript(dir, t.Files)
		}
		err = errors.Join(err, w.local.host.Lend(dir))
	}
	if !call.Resume || err != nil {
		return "", err
	}
	if resume = w.sessions[call.Conversation].id; !isUUID(resume) { // Codex takes anything else for a new one
		return "", errors.New("the CLI named no conversation that can be resumed")
	}
	return resume, nil
}

func layTranscript(dir string, files map[string][]byte) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, data := range files {
		err = errors.Join(err, root.MkdirAll(path.Dir(name), 0o755), root.WriteFile(name, data, 0o644))
	}
	return err
}

// remember notes how to resume a call, and leaves in its outcome only its own usage.
func (w *workspace) remember(call Call, outcome agent.Outcome) (agent.Outcome, error) {
	var s session
	if call.Resume {
		if s = w.sessions[call.Conversation]; outcome.Failure == "" && outcome.Session != s.id {
			return agent.Outcome{}, errors.New("the CLI began a new conversation where it was to resume one")
		}
	}
	if total := outcome.Usage; total != nil {
		outcome.Usage, s.usage = new(total.Since(s.usage)), *total
	}
	if s.id = outcome.Session; s.id != "" {
		w.sessions[call.Conversation] = s
	}
	return outcome, nil
}

// Transcript follows no link, and takes only the CLI's own kind of file.
func (w *workspace) Transcript(ctx context.Context, conversation string) (job.Transcript, error) {
	s := w.sessions[conversation]
	t := job.Transcript{Session: s.id, Usage: s.usage, Files: map[string][]byte{}}
	if !isUUID(s.id) || w.inUse {
		return t, errors.New("the CLI named no conversation")
	}
	root, err := os.OpenRoot(w.conversationDir(conversation))
	if err != nil {
		return t, err
	}
	defer root.Close()
	left := int64(job.MaxTranscriptBytes)
	return t, fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || ctx.Err() != nil || !entry.Type().IsRegular() || !strings.Contains(entry.Name(), s.id) {
			return cmp.Or(err, ctx.Err())
		}
		info, err := entry.Info()
		if err != nil {
			return err
		} else if left -= info.Size(); left < 0 || len(t.Files) == job.MaxTranscriptFiles {
			return fmt.Errorf("the conversation is over %d MiB", job.MaxTranscriptBytes>>20)
		}
		t.Files[name], err = root.ReadFile(name)
		return err
	})
}
