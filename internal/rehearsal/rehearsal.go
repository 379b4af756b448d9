// Package rehearsal sets the stage for trying minion with no account: a
// simulated GitHub and a scripted model, both on loopback, and a configuration
// that points at them. The engine knows nothing of it.
package rehearsal

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
	"github.com/minion-appliance/minion/internal/rehearsal/signin"
)

// Options say what to rehearse.
type Options struct {
	// Port is GitHub's, and the model has the next. With 0 they take free ones.
	Port uint16
	// Dir gets the rehearsal's files. It must be new, empty or an earlier rehearsal's.
	Dir string
	// Repo is a Git repository whose last commit becomes the pull request; empty for a sample.
	Repo     string
	Provider modelapi.Provider
	Critic   modelapi.Provider // empty for none
	// Commands holds the path of each CLI that is needed.
	Commands map[modelapi.Provider]string
	// Script is asked for each conversation. If it is nil, or finds no file,
	// the model follows a script that fits the pull request.
	Script func() (model.Script, error)
	// Checks is the repository's list of that name, in TOML; empty for none.
	Checks string
	// StandIn leaves only security-audit, with a local stand-in as its only skill. That has yet to be installed.
	StandIn bool
	// OnModelRequest, if set, is called before each answer, and may block.
	OnModelRequest func(r *http.Request, body []byte)
	// Live leaves the provider's address as it is, and takes the key from
	// LiveKeyFile or else the environment.
	Live        bool
	LiveKeyFile string
}

// A Rehearsal is the two running servers and what is on them.
type Rehearsal struct {
	Dir              string
	APIURL, ModelURL string
	Config           string // the path of minion.toml
	Hub              *hub.Hub
	Model            *model.Model
	SignIn           *signin.Provider

	Bot, Writer, Reader, Stranger *hub.User
	Repository, Fork              *hub.Repository
	Issue, Pull                   *hub.Thread

	closers []func() error
}

// Start sets a rehearsal up. It writes rehearsal.json last of all.
func Start(ctx context.Context, o Options) (_ *Rehearsal, err error) {
	r := &Rehearsal{}
	defer func() {
		if err != nil {
			r.Close()
		}
	}()
	if r.Dir, err = prepare(o.Dir); err != nil {
		return nil, err
	}
	r.Config = filepath.Join(r.Dir, "minion.toml")
	startAt := time.Now().Add(-time.Minute)

	hubURL, err := r.serve(int(o.Port), func(url string) http.Handler {
		r.Hub = hub.New(url, filepath.Join(r.Dir, "git"))
		r.SignIn = &signin.Provider{URL: url, People: r.people}
		return r.SignIn.Before(r.Hub)
	})
	if err != nil {
		return nil, err
	}
	r.APIURL = hubURL + "/"
	fitting, err := r.populate(ctx, o.Repo)
	if err != nil {
		return nil, err
	}
	r.Model = &model.Model{Key: "rehearsal-key-" + rand.Text(), Script: func() (model.Script, error) {
		if o.Script == nil {
			return fitting, nil
		}
		script, err := o.Script()
		if errors.Is(err, fs.ErrNotExist) {
			return fitting, nil
		}
		return script, err
	}}
	if err := r.keepLogs(o.OnModelRequest); err != nil {
		return nil, err
	}
	if r.ModelURL, err = r.serve(int(o.Port)+int(min(o.Port, 1)), func(string) http.Handler { return r.Model }); err != nil {
		return nil, err
	}
	return r, r.writeFiles(o, startAt)
}

// ownFiles is all that a rehearsal writes. The first shows that a folder is one's.
var ownFiles = []string{".rehearsal", "rehearsal.json", "minion.toml", "github-token", "model-key", "github.jsonl", "model.jsonl", "git", "var"}

// prepare clears out an earlier rehearsal, and will not overwrite anything else.
func prepare(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o755)
	}
	if err != nil {
		return "", err
	}
	_, unmarked := os.Lstat(filepath.Join(dir, ownFiles[0]))
	for _, name := range ownFiles[1:] {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); err == nil && unmarked != nil {
			return "", fmt.Errorf("%s is not a rehearsal's and would be overwritten; choose another --dir", path)
		}
		if err := os.RemoveAll(path); err != nil {
			return "", err
		}
	}
	return dir, os.WriteFile(filepath.Join(dir, ownFiles[0]), nil, 0o644)
}

func (r *Rehearsal) serve(port int, handler func(url string) http.Handler) (string, error) {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return "", fmt.Errorf("%w; choose another --port", err)
	}
	url := "http://" + listener.Addr().String()
	server := &http.Server{Handler: handler(url), ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)}
	r.closers = append(r.closers, server.Close)
	go func() { _ = server.Serve(listener) }() // until it is closed
	return url, nil
}

// Close stops the servers. The files stay.
func (r *Rehearsal) Close() {
	for _, closer := range r.closers {
		_ = closer()
	}
}

// populate makes the people, the repository and its two threads, and returns a
// script that fits the pull request.
func (r *Rehearsal) populate(ctx context.Context, from string) (script model.Script, err error) {
	owner := r.Hub.AddUser(77, "acme")
	r.Bot, r.Writer = r.Hub.AddUser(5, "minion-bot"), r.Hub.AddUser(7, "writer")
	r.Reader, r.Stranger = r.Hub.AddUser(8, "reader"), r.Hub.AddUser(9, "stranger")
	if r.Repository, err = r.Hub.AddRepository(ctx, 1001, owner, "widgets"); err != nil {
		return script, err
	}
	var c change
	if from == "" {
		c, err = sample(ctx, r.Repository.Git)
	} else {
		c, err = lastCommit(ctx, r.Repository.Git, from)
	}
	if err != nil {
		return script, err
	}
	for ref, commit := range map[string]string{"refs/heads/" + c.branch: c.base, hub.PullRef(2): c.head} {
		if _, err := r.Repository.Git.Run(ctx, "update-ref", ref, commit); err != nil {
			return script, err
		}
	}
	if _, err := r.Repository.Git.Run(ctx, "symbolic-ref", "HEAD", "refs/heads/"+c.branch); err != nil {
		return script, err
	}
	r.Hub.Change(func() {
		owner.Kind, owner.Token = "Organization", ""
		r.Repository.DefaultBranch = c.branch
		r.Repository.Roles = map[*hub.User]string{r.Bot: "write", r.Writer: "write", r.Reader: "read"}
	})
	r.Issue = r.Hub.Open(hub.Thread{Repository: r.Repository, Title: "Explain how to run the tests"}, r.Writer, "A newcomer has to guess.")
	r.Pull = r.Hub.Open(hub.Thread{
		Repository: r.Repository, Title: cmp.Or(c.title, "Untitled"), HeadRepository: r.Repository,
		Head: c.head, HeadBranch: c.headBranch, Base: c.base, BaseBranch: c.branch,
	}, r.Writer, c.description)
	r.Fork, err = r.Hub.Fork(ctx, r.Repository, 1002, r.Bot)
	return c.script, err
}
