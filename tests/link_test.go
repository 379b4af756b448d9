//go:build linux

package tests

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal"
	"github.com/minion-appliance/minion/internal/tools"
)

// A link is all that lies between a worker and its orchestrator. The worker has
// a network of its own, whose one way out leads here. The link has the
// orchestrator's certificate, so it can read all that passes, and spoil it.
type link struct {
	w      *world
	socket string
	// cut is closed when something has first failed to pass.
	cut     chan struct{}
	cutOnce func()

	mu           sync.Mutex
	orchestrator string
	traffic      bytes.Buffer
	down         bool
	// onResult is told of each step's result first, and says whether that is passed on.
	onResult func(seq string) bool
}

const workerToken = "an-invented-token-of-more-than-thirty-two-bytes-0123456789"

// useWorkers configures the orchestrator for one worker, in the older form.
func (w *world) useWorkers(lease int) *link {
	certificate := w.trustedCertificate()
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	expect.NoError(w.t, err)
	w.write("tls.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}))+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	w.configure("[remote_executor]", fmt.Sprintf("executor_id = \"builder\"\nlisten = \"127.0.0.1:0\"\ntls_cert_file = \"tls.pem\"\ntls_key_file = \"tls.pem\"\ntoken = %q\nlease_seconds = %d", workerToken, lease))

	dir, err := os.MkdirTemp("", "link-") // a test's own folder is too deep for a socket
	expect.NoError(w.t, err)
	l := &link{w: w, socket: filepath.Join(dir, "socket"), cut: make(chan struct{})}
	l.cutOnce = sync.OnceFunc(func() { close(l.cut) })
	listener, err := net.Listen("unix", l.socket)
	expect.NoError(w.t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(w.read("authority.pem")))
	quiet := slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	proxy := &httputil.ReverseProxy{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}, FlushInterval: -1, ErrorLog: quiet,
		Rewrite: func(r *httputil.ProxyRequest) {
			l.change(func() { r.Out.URL.Scheme, r.Out.URL.Host = "https", l.orchestrator })
		},
		ModifyResponse: func(resp *http.Response) error {
			resp.Body = l.record(resp.Header, resp.Body)
			return l.passes()
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, ErrorLog: quiet, Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var onResult func(string) bool
		l.change(func() { onResult = l.onResult })
		if step, isResult := strings.CutSuffix(r.URL.Path, "/result"); (isResult && onResult != nil && !onResult(path.Base(step))) || l.passes() != nil {
			panic(http.ErrAbortHandler)
		}
		r.Body = l.record(r.Header, r.Body)
		proxy.ServeHTTP(rw, r)
	})}
	go func() {
		_ = server.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}}))
	}() // until it is closed
	w.t.Cleanup(func() { expect.NoError(w.t, errors.Join(server.Close(), os.RemoveAll(dir))) })
	return l
}

func (l *link) change(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *link) passes() (err error) {
	l.change(func() {
		if l.down {
			err = net.ErrClosed
			l.cutOnce()
		}
	})
	return err
}

func (l *link) Write(p []byte) (int, error) {
	l.change(func() { l.traffic.Write(p) })
	return len(p), l.passes()
}

func (l *link) record(header http.Header, body io.ReadCloser) io.ReadCloser {
	fmt.Fprintln(l, header)
	return struct {
		io.Reader
		io.Closer
	}{io.TeeReader(body, l), body}
}

// orchestrate starts serve or once, and leads the link to it.
func (l *link) orchestrate(verb string) *process {
	l.w.t.Helper()
	p := l.w.start(verb)
	address := p.workersAddress()
	l.change(func() { l.orchestrator = address })
	return p
}

func (p *process) workersAddress() string {
	p.t.Helper()
	p.awaitLog(`"listening for workers" address=`)
	return regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(p.stderr.String())[1]
}

// A worker is a process, and the folder that is all it has.
type worker struct {
	*process
	home string
}

// startWorker starts one with a file in the older form.
func (l *link) startWorker() worker {
	t := l.w.t
	t.Helper()
	cmd := command(t, "-mode=remote-execute", "-config=worker.json")
	var settings map[string][]string
	expect.NoError(t, toml.Unmarshal([]byte(rehearsal.ShowNode()), &settings))
	sandbox, _ := json.Marshal(settings)
	expect.NoError(t, errors.Join(
		os.WriteFile(filepath.Join(cmd.Dir, "authority.pem"), []byte(l.w.read("authority.pem")), 0o600),
		os.WriteFile(filepath.Join(cmd.Dir, "worker.json"), fmt.Appendf(nil,
			`{"base_url":"https://127.0.0.1:8443","executor_id":"builder","token":%q,"work_root":"work","claude":{"allow_all_unix_sockets":false},"sandbox":%s}`, workerToken, sandbox), 0o600),
	))
	var err error
	cmd.Path, err = tools.Bubblewrap(clis[modelapi.Codex].Path)
	expect.NoError(t, err)
	cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+filepath.Join(cmd.Dir, "authority.pem"))
	cmd.Args = append([]string{
		"bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent",
		"sh", "-c", `setpriv --pdeathsig KILL socat TCP-LISTEN:8443,bind=127.0.0.1,fork,nodelay UNIX-CONNECT:"$0" 2>/dev/null & exec "$@"`, l.socket,
	}, cmd.Args...)
	return worker{start(t, cmd), cmd.Dir}
}
