package broker

import (
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A Tunnel is an HTTPS proxy that reaches some hosts and no others. It holds
// no key, and cannot read what it carries.
type Tunnel struct {
	Hosts []string // each as host:port, in small letters
	// Refused is told what else was asked for.
	Refused func(target string)
}

func (t Tunnel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect || !slices.Contains(t.Hosts, strings.ToLower(r.Host)) {
		t.Refused(r.Method + " " + r.Host)
		http.Error(w, "only HTTPS to the repository's allow_hosts is forwarded", http.StatusForbidden)
		return
	}
	dialer := net.Dialer{Timeout: 30 * time.Second, Control: func(_, address string, _ syscall.RawConn) error {
		if !t.mayResolveTo(address) {
			t.Refused("the private address " + address)
			return os.ErrPermission
		}
		return nil
	}}
	far, err := dialer.DialContext(r.Context(), "tcp", r.Host)
	if err != nil {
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
		_, _ = io.Copy(far, early)
		far.Close()
	}()
	_, _ = io.Copy(near, far)
}

// sharedRange is private in effect: carriers and overlay networks use it.
var sharedRange = netip.MustParsePrefix("100.64.0.0/10")

// mayResolveTo keeps whoever controls a name from pointing it into the host's network.
func (t Tunnel) mayResolveTo(address string) bool {
	parsed, _ := netip.ParseAddrPort(address) // the zero address is not global
	ip := parsed.Addr().Unmap()
	return slices.Contains(t.Hosts, address) || (ip.IsGlobalUnicast() && !ip.IsPrivate() && !sharedRange.Contains(ip))
}
