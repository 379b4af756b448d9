package rehearsal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/minion-appliance/minion/internal/disk"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
)

// logTime always has fractions, which RFC3339Nano would drop on a whole second.
const logTime = "2006-01-02T15:04:05.000000Z07:00"

// A GitHubLine is one line of github.jsonl.
type GitHubLine struct {
	Time   string `json:"time"`
	Method string `json:"method"`
	Path   string `json:"path"`
	Query  string `json:"query,omitempty"`
	Status int    `json:"status"`
	Login  string `json:"login"`
}

// A ModelLine is one line of model.jsonl.
type ModelLine struct {
	Time    string            `json:"time"`
	Path    string            `json:"path"`
	Headers map[string]string `json:"headers"`
	Body    json.RawMessage   `json:"body"` // a string if the body was not JSON
}

// openLog returns the function that adds a line, in one write.
func openLog[T any](r *Rehearsal, name string) (func(T), error) {
	file, err := os.OpenFile(filepath.Join(r.Dir, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	r.closers = append(r.closers, file.Close)
	return func(line T) {
		out := json.NewEncoder(file)
		out.SetEscapeHTML(false)
		_ = out.Encode(line) // the rehearsal goes on without its log
	}, nil
}

func (r *Rehearsal) keepLogs(onModelRequest func(*http.Request, []byte)) error {
	logGitHub, err := openLog[GitHubLine](r, "github.jsonl")
	if err != nil {
		return err
	}
	r.Hub.Observe(func(e hub.Exchange) {
		logGitHub(GitHubLine{e.Time.UTC().Format(logTime), e.Request.Method, e.Request.URL.Path, e.Request.URL.RawQuery, e.Response.Code, e.Login})
	})
	logModel, err := openLog[ModelLine](r, "model.jsonl")
	r.Model.Observe = func(request *http.Request, body []byte) {
		line := ModelLine{time.Now().UTC().Format(logTime), request.URL.Path, map[string]string{}, body}
		for name, values := range request.Header {
			line.Headers[name] = strings.Join(values, ", ")
		}
		if !json.Valid(body) {
			line.Body = json.RawMessage(quote(string(body)))
		}
		if logModel(line); onModelRequest != nil {
			onModelRequest(request, body)
		}
	}
	return err
}

// quote gives a string of JSON, and of TOML.
func quote(s string) string {
	quoted, _ := json.Marshal(s) // a string always encodes
	return string(quoted)
}

// A Manifest is the content of rehearsal.json.
type Manifest struct {
	APIURL     string `json:"api_url"`
	ModelURL   string `json:"model_url"`
	Config     string `json:"config"`
	Repository string `json:"repository"`
	Bot        string `json:"bot"`
	Issue      int    `json:"issue"`
	Pull       int    `json:"pull"`
	ForkGitDir string `json:"fork_git_dir"`
	ModelKey   string `json:"model_key"`
	Tokens     Tokens `json:"tokens"`
}

// Tokens let people act on the simulated GitHub.
type Tokens struct {
	Bot      string `json:"bot"`
	Writer   string `json:"writer"`
	Reader   string `json:"reader"`
	Stranger string `json:"stranger"`
}

func (r *Rehearsal) writeFiles(o Options, startAt time.Time) error {
	if o.StandIn {
		if err := os.CopyFS(r.Dir, standIn); err != nil {
			return err
		}
	}
	manifest, err := json.MarshalIndent(Manifest{
		r.APIURL, r.ModelURL, r.Config, r.Repository.FullName(), r.Bot.Login, r.Issue.Number, r.Pull.Number, r.Fork.Git.GitDir,
		r.Model.Key, Tokens{r.Bot.Token, r.Writer.Token, r.Reader.Token, r.Stranger.Token},
	}, "", "  ")
	if err := errors.Join(err,
		disk.Replace(filepath.Join(r.Dir, "github-token"), []byte(r.Bot.Token+"\n")),
		disk.Replace(filepath.Join(r.Dir, "model-key"), []byte(r.Model.Key+"\n")),
		disk.Replace(r.Config, r.configuration(o, startAt)),
	); err != nil {
		return err
	}
	return disk.Replace(filepath.Join(r.Dir, "rehearsal.json"), append(manifest, '\n'))
}

func (r *Rehearsal) configuration(o Options, startAt time.Time) []byte {
	var out bytes.Buffer
	fmt.Fprintf(&out, "bot_login = %q\nstate_dir = \"var\"\nstart_at = %s\nmain = %q\n", r.Bot.Login, startAt.UTC().Format(time.RFC3339), o.Provider)
	if o.Critic != "" {
		fmt.Fprintf(&out, "adversarial = %q\n", o.Critic)
	}
	actions := AllActions
	if o.StandIn {
		actions = `["security-audit"]`
		for _, name := range []string{"review", "fix", "audit", "address", "deliver"} {
			fmt.Fprintf(&out, "commands.%s.enabled = false\n", name)
		}
		out.WriteString("always_on_skills = []\ncommands.security-audit.skills = [\"standin/security-audit\"]\n\n[sandbox]\n" + ShowNode())
	}
	fmt.Fprintf(&out, "\n[github]\napi_url = %q\ntoken_file = \"github-token\"\n", r.APIURL)
	for _, p := range modelapi.Providers {
		if o.Commands[p] == "" {
			continue
		}
		fmt.Fprintf(&out, "\n[%s]\ncommand = %s\n", p, quote(o.Commands[p]))
		switch {
		case o.Live && o.LiveKeyFile != "" && p == o.Provider:
			fmt.Fprintf(&out, "api_key_file = %s\n", quote(o.LiveKeyFile))
		case o.Live:
		case p == modelapi.Codex:
			fmt.Fprintf(&out, "base_url = %q\napi_key_file = \"model-key\"\n", r.ModelURL+"/v1")
		default:
			fmt.Fprintf(&out, "base_url = %q\napi_key_file = \"model-key\"\n", r.ModelURL)
		}
	}
	fmt.Fprintf(&out, "\n[[repositories]]\nname = %q\nid = %d\nowner_id = %d\nactions = %s\n",
		r.Repository.FullName(), r.Repository.ID, r.Repository.Owner.ID, actions)
	if o.Checks != "" {
		fmt.Fprintf(&out, "checks = %s\n", o.Checks)
	}
	return out.Bytes()
}

// AllActions is how the configuration lists the default commands.
const AllActions = `["review", "fix", "audit", "security-audit", "address", "deliver"]`
