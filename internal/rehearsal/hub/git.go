package hub

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/minion-appliance/minion/internal/git"
)

// AddRepository makes an empty public repository.
func (h *Hub) AddRepository(ctx context.Context, id int64, owner *User, name string) (r *Repository, err error) {
	h.Change(func() { r, err = h.addRepository(ctx, id, owner, name) })
	return r, err
}

// AddBare makes a public repository with no Git data, which is quick.
func (h *Hub) AddBare(id int64, owner *User, name string) *Repository {
	r := &Repository{ID: id, Owner: owner, Name: name, DefaultBranch: "main", Roles: map[*User]string{}, Refs: map[string]string{}}
	h.Change(func() { h.repositories = append(h.repositories, r) })
	return r
}

func (h *Hub) addRepository(ctx context.Context, id int64, owner *User, name string) (*Repository, error) {
	if err := os.MkdirAll(h.root, 0o755); err != nil {
		return nil, err
	}
	repo, err := git.Init(ctx, filepath.Join(h.root, strconv.FormatInt(id, 10)+".git"))
	r := &Repository{ID: id, Owner: owner, Name: name, DefaultBranch: "main", Roles: map[*User]string{}, Git: repo}
	h.repositories = append(h.repositories, r)
	return r, err
}

// Fork makes a fork with the parent's branches and tags, and with Actions off.
func (h *Hub) Fork(ctx context.Context, parent *Repository, id int64, owner *User) (fork *Repository, err error) {
	h.Change(func() { fork, err = h.fork(ctx, parent, id, owner) })
	return fork, err
}

func (h *Hub) fork(ctx context.Context, parent *Repository, id int64, owner *User) (*Repository, error) {
	name := parent.Name
	for n := 1; find(h.repositories, func(r *Repository) bool { return r.Owner == owner && r.Name == name }) != nil; n++ {
		name = fmt.Sprintf("%s-%d", parent.Name, n)
	}
	fork, err := h.addRepository(ctx, id, owner, name)
	if err != nil {
		return nil, err
	}
	fork.Parent, fork.DefaultBranch, fork.Private = parent, parent.DefaultBranch, parent.Private
	// As on GitHub, a fork shares its network's objects.
	alternates := filepath.Join(fork.Git.GitDir, "objects", "info", "alternates")
	if err := os.WriteFile(alternates, []byte(filepath.Join(parent.Git.GitDir, "objects")+"\n"), 0o644); err != nil {
		return nil, err
	}
	if _, err := fork.Git.Run(ctx, "fetch", "--quiet", parent.Git.GitDir, "refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*"); err != nil {
		return nil, err
	}
	_, err = fork.Git.Run(ctx, "symbolic-ref", "HEAD", "refs/heads/"+fork.DefaultBranch)
	return fork, err
}

var gitPath = regexp.MustCompile(`^/([^/]+/[^/]+?)(?:\.git)?(/info/refs|/git-upload-pack|/git-receive-pack)$`)

func (h *Hub) serveGit(w http.ResponseWriter, r *http.Request, sent []byte, user *User) {
	parts := gitPath.FindStringSubmatch(r.URL.Path)
	pushing := strings.HasSuffix(r.URL.RequestURI(), "git-receive-pack")
	var target *Repository
	status := http.StatusOK
	h.Change(func() {
		switch target = find(h.repositories, func(r *Repository) bool { return strings.EqualFold(r.FullName(), parts[1]) }); {
		case user == nil && (r.Header.Get("Authorization") != "" || pushing || target == nil || target.Private):
			status = http.StatusUnauthorized
		case target == nil || target.role(user) == "":
			status = http.StatusNotFound
		case pushing && !target.writable(user):
			status = http.StatusForbidden
		}
	})
	program, err := exec.LookPath("git")
	if err != nil {
		status = http.StatusInternalServerError
	}
	if status != http.StatusOK {
		w.Header().Set("WWW-Authenticate", `Basic realm="GitHub"`)
		http.Error(w, http.StatusText(status), status)
		return
	}
	// CGI refuses the chunked body of a large push, so it is given a whole one.
	whole := r.Clone(r.Context())
	whole.URL.Path = "/" + filepath.Base(target.Git.GitDir) + parts[2]
	whole.Body, whole.ContentLength, whole.TransferEncoding = io.NopCloser(bytes.NewReader(sent)), int64(len(sent)), nil
	backend := cgi.Handler{
		Path: program, Dir: h.root, Stderr: io.Discard,
		Args: []string{"-c", "http.receivepack=true", "-c", "receive.hideRefs=refs/pull", "-c", "uploadpack.allowAnySHA1InWant=true", "-c", "gc.auto=0", "http-backend"},
		Env:  []string{"GIT_PROJECT_ROOT=" + h.root, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull},
	}
	if !strings.HasSuffix(r.URL.Path, "git-receive-pack") {
		backend.ServeHTTP(w, whole)
		return
	}
	h.receive(r.Context(), w, target, user, sent, func(w http.ResponseWriter) { backend.ServeHTTP(w, whole) })
}
