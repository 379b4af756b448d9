package broker

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A Tunnel is an HTTPS proxy that reaches some hosts and no others. It holds
// no key, and cannot read what it carries.
type Tunnel struct {
	Hosts []string // each as host:port, in small letters
	// Refused is told of each target that is not allowed, or cannot be reached.
	Refused func(target string)
	// Sent and Received, if set, are told how much a connection has carried so far, each time that grows.
	Sent, Received func(bytes int)
}

func (t Tunnel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect || !slices.Contains(t.Hosts, strings.ToLower(r.Host)) {
		t.Refused(r.Method + " " + r.Host)
		http.Error(w, "only HTTPS to the allowed hosts is forwarded", http.StatusForbidden)
		return
	}
	far, err := t.dial(r.Context(), r.Host)
	if err != nil {
		t.Refused(r.Host + " (" + err.Error() + ")")
		http.Error(w, "the host cannot be reached", http.StatusBadGateway)
		return
	}
	defer far.Close()
	near, early, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { // either side's end ends both
		_, _ = io.Copy(far, &watched{Reader: early, tell: t.Sent})
		far.Close()
	}()
	_, _ = io.Copy(near, &watched{Reader: far, tell: t.Received})
}

type watched struct {
	io.Reader
	tell  func(int)
	total int
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if w.total += n; n > 0 && w.tell != nil {
		w.tell(w.total)
	}
	return n, err
}

const dialTimeout = 30 * time.Second

// dial goes through the host's own proxy if it has one, as the broker's other traffic does.
func (t Tunnel) dial(ctx context.Context, target string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: "https", Host: target}})
	if err != nil {
		return nil, err
	} else if proxy != nil {
		return dialThrough(ctx, dialer, proxy, target)
	}
	dialer.Control = func(_, address string, _ syscall.RawConn) error {
		if !t.mayResolveTo(address) {
			return errors.New("it leads to the private address " + address)
		}
		return nil
	}
	return dialer.DialContext(ctx, "tcp", target)
}

func dialThrough(ctx context.Context, dialer net.Dialer, proxy *url.URL, target string) (net.Conn, error) {
	if proxy.Scheme != "http" {
		return nil, errors.New("HTTPS_PROXY must start with http://")
	}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), "80")))
	if err != nil {
		return nil, err
	}
	connect := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if password, _ := proxy.User.Password(); proxy.User != nil {
		connect.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password)))
	}
	var resp *http.Response
	if err = errors.Join(conn.SetDeadline(time.Now().Add(dialTimeout)), connect.Write(conn)); err == nil {
		// In TLS the client speaks first, so nothing beyond the answer is read ahead.
		resp, err = http.ReadResponse(bufio.NewReader(conn), connect) //nolint:bodyclose // the body is the tunnel
	}
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("the proxy answers %d", resp.StatusCode)
	}
	if err := errors.Join(err, conn.SetDeadline(time.Time{})); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// sharedRange is private in effect: carriers and overlay networks use it.
var sharedRange = netip.MustParsePrefix("100.64.0.0/10")

// mayResolveTo keeps whoever controls a name from pointing it into the host's network.
func (t Tunnel) mayResolveTo(address string) bool {
	parsed, _ := netip.ParseAddrPort(address) // the zero address is not global
	ip := parsed.Addr().Unmap()
	return slices.Contains(t.Hosts, address) || (ip.IsGlobalUnicast() && !ip.IsPrivate() && !sharedRange.Contains(ip))
}
