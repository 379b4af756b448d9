package worker

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/minion-appliance/minion/engine/internal/wire"
)

// broker passes a sandbox's requests to the orchestrator's broker. Whatever the
// sandbox asks for, they go to one route.
func broker(l *link, s step) http.Handler {
	return &httputil.ReverseProxy{
		Transport: l.transport, FlushInterval: -1, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.Method, r.Out.Host = http.MethodPost, ""
			r.Out.URL, _ = url.Parse(l.url + s.route + wire.BrokerRoute) // the address has been used before
			r.Out.Header.Del("Upgrade")
			r.Out.Header.Del("Connection")
			r.Out.Header.Set(wire.TargetHeader, r.In.Method+" "+r.In.URL.RequestURI())
			l.authorize(r.Out.Header)
		},
	}
}

// A tunnel passes setup's connections to the orchestrator, which decides where they may go.
type tunnel struct {
	link *link
	step step
}

func (t tunnel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect {
		http.Error(w, "only HTTPS to the allowed hosts is forwarded", http.StatusForbidden)
		return
	}
	near, early, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	err = t.link.exchange(t.step.ctx, http.MethodPost, t.step.route+wire.TunnelRoute, http.Header{wire.TargetHeader: {r.Host}}, sent{early, near}, func(far io.Reader) error {
		_, _ = io.Copy(near, far) // either side's end ends both
		return nil
	})
	if err != nil {
		code := cmp.Or(status(err), http.StatusBadGateway)
		fmt.Fprintf(near, "HTTP/1.1 %d %s\r\nContent-Length: 0\r\n\r\n", code, http.StatusText(code))
	}
}

// sent is what a connection sends. Closing it ends a read, and leaves the way back open.
type sent struct {
	io.Reader
	conn net.Conn
}

func (s sent) Close() error { return s.conn.SetReadDeadline(time.Now()) }
