package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"

	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/minion-appliance/minion/engine/internal/agent"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/sandbox"
)

// certificateBundles are where hosts keep the authorities that they trust.
var certificateBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"}

// tunnelled has a sandbox take the broker for an HTTPS proxy, and trust what the host trusts.
func tunnelled(spec sandbox.Spec) sandbox.Spec {
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"} {
		spec.Env = append(spec.Env, name+"=http://"+sandbox.Address)
	}
	for _, path := range slices.Concat([]string{os.Getenv("SSL_CERT_FILE")}, certificateBundles) {
		if bundle, err := os.ReadFile(path); err == nil {
			spec.Files = append(spec.Files, sandbox.File{Path: certificateBundles[0], Data: bundle})
			spec.Env = append(spec.Env, "SSL_CERT_FILE="+certificateBundles[0], "NODE_EXTRA_CA_CERTS="+certificateBundles[0])
			break
		}
	}
	spec.Env = lastOfEach(spec.Env)
	return spec
}

// withLogin makes dir the CLI's own folder. A copy would lose a renewed token in a crash.
func (l *Local) withLogin(spec sandbox.Spec, p modelapi.Provider, dir string) (sandbox.Spec, error) {
	login := agent.For(p).Login()
	for _, alias := range login.Aliases {
		spec.Mounts = append(spec.Mounts, sandbox.Mount{Host: l.clis[p].Path, Path: binPath + "/" + alias})
	}
	spec.Mounts = append(spec.Mounts, sandbox.Mount{Host: dir, Path: login.Folder, Writable: true})
	return tunnelled(spec), l.host.Lend(dir)
}

// SignIn runs a CLI's own login on a terminal of its own, in a sandbox, with
// the empty folder dir to save it in.
func (l *Local) SignIn(ctx context.Context, p modelapi.Provider, dir string, tunnel http.Handler, in io.Reader, out io.Writer) error {
	login := agent.For(p).Login()
	spec, err := l.spec(p, login.SignIn)
	if err == nil {
		spec, err = l.withLogin(spec, p, dir)
	}
	if err != nil {
		return err
	}
	ours, theirs, err := pty.Open()
	if err != nil {
		return fmt.Errorf("open a terminal for the CLI: %w", err)
	}
	defer ours.Close()
	// The person's own terminal echoes and edits lines, and turns Ctrl-C into a signal.
	if _, err := term.MakeRaw(int(theirs.Fd())); err != nil {
		return errors.Join(err, theirs.Close())
	}
	shown := make(chan struct{})
	go func() {
		show(out, ours)
		close(shown)
	}()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	go func() {
		if typed, _ := io.Copy(ours, in); typed == 0 && login.Asks {
			giveUp(errors.New("the CLI asks for a code, and standard input is closed; use a terminal"))
		}
	}()
	spec.Stdin, spec.Stderr = theirs, theirs
	err = l.run(ctx, spec, tunnel, theirs)
	theirs.Close()
	<-shown
	if err != nil && ctx.Err() == nil {
		// The CLI's complaint has been shown, but a crash does not say that a limit caused it.
		if _, stopped := l.listModels(ctx, p); stopped != nil {
			err = cmp.Or(l.blameLimits(ctx, p, canListModels(ctx, p)), err)
		}
	}
	return cmp.Or(context.Cause(ctx), err)
}
