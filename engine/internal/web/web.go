// Package web is the dashboard: its pages, sign-in and metrics.
//
// Each route in routes.go names who may use it, and nothing else decides that.
// Pages are plain forms and links. One script keeps the live ones up to date.
package web

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/control"
	"github.com/minion-appliance/minion/engine/internal/password"
	"github.com/minion-appliance/minion/engine/internal/service"
	"github.com/minion-appliance/minion/internal/keypair"
	"github.com/minion-appliance/minion/internal/text"
)

const maxConnections = 512

// A Server is the dashboard of one service.
type Server struct {
	// URL is where it is reached, with no slash at the end.
	URL string

	*service.Service
	credentials
	desk           control.Desk
	reloadPolicies func(context.Context) error
	listener       net.Listener

	sessions sessions
	door     *door
	metrics  http.Handler
	// key signs what a browser holds during a sign-in.
	key []byte
	// scans admits one read of the whole history at a time for people, who may be anyone.
	scans chan struct{}
	// probing admits one check of readiness at a time, since anyone can ask for one.
	probing sync.Mutex
	// editing keeps an edit, and what is loaded for it, together.
	editing sync.Mutex
}

// credentials are read once, at the start.
type credentials struct {
	certificate  *keypair.Pair     // nil without TLS
	hashes       map[string]string // by the administrator's name
	providers    []*provider
	metricsToken string
}

func readCredentials(ctx context.Context, a config.Admin) (c credentials, err error) {
	if a.CertFile != "" {
		if c.certificate, err = keypair.Load(a.CertFile, a.KeyFile); err != nil {
			return c, fmt.Errorf("the certificate %s: %w; correct admin.tls_cert_file and tls_key_file", a.CertFile, err)
		}
	}
	c.hashes = map[string]string{}
	for _, administrator := range a.Administrators {
		if c.hashes[administrator.Name], err = administrator.Hash.Read(ctx); err != nil {
			return c, err
		} else if err := password.Check(c.hashes[administrator.Name]); err != nil {
			return c, fmt.Errorf("the password_hash_file of %s %w", administrator.Name, err)
		}
	}
	if a.MetricsToken.IsSet() {
		if c.metricsToken, err = a.MetricsToken.Read(ctx); err != nil {
			return c, err
		}
	}
	c.providers, err = readProviders(ctx, a)
	return c, err
}

// Verify reads all that the dashboard needs, and says what it found. It does not listen.
func Verify(ctx context.Context, a config.Admin) (string, error) {
	c, err := readCredentials(ctx, a)
	return fmt.Sprintf("%s and %s of sign-in; serve listens on %s", text.Count(len(c.hashes), "administrator"), text.Count(len(c.providers), "provider"), a.Listen), err
}

// Listen takes the dashboard's address. Call it before the service runs, so that the metrics miss nothing.
func Listen(ctx context.Context, svc *service.Service, reloadPolicies func(context.Context) error) (*Server, error) {
	a := svc.Config.Admin
	c, err := readCredentials(ctx, a)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", a.Listen)
	if err != nil {
		return nil, fmt.Errorf("admin.listen: %w; choose another address", err)
	}
	s := &Server{
		Service: svc, credentials: c, reloadPolicies: reloadPolicies, listener: netutil.LimitListener(listener, maxConnections),
		desk: control.Desk{Journal: svc.Journal, Store: svc.Store, Workers: svc.Pool.Workers},
		door: newDoor(c.hashes), key: []byte(rand.Text()), scans: make(chan struct{}, 1),
	}
	s.URL, s.metrics = cmp.Or(a.URL, s.ownURL()), newMetrics(svc)
	return s, nil
}

// ownURL prefers a name that the certificate covers.
func (s *Server) ownURL() string {
	address := s.listener.Addr().String()
	if s.certificate == nil {
		return "http://" + address
	}
	host, port, _ := net.SplitHostPort(address)
	leaf := s.certificate.Leaf()
	if at := slices.IndexFunc(leaf.DNSNames, func(name string) bool { return !strings.Contains(name, "*") }); at >= 0 && leaf.VerifyHostname(host) != nil {
		host = leaf.DNSNames[at]
	}
	return "https://" + net.JoinHostPort(host, port)
}

// Serve returns once ctx is done or the listener has failed, and no handler is left.
// Like [http.Server.Serve], it always returns an error.
func (s *Server) Serve(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	var handling sync.RWMutex
	handler := s.handler()
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if handling.TryRLock() {
				defer handling.RUnlock()
				handler.ServeHTTP(w, r)
			} else {
				panic(http.ErrAbortHandler)
			}
		}),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, WriteTimeout: writeTime, MaxHeaderBytes: 32 << 10,
		BaseContext: func(net.Listener) context.Context { return ctx }, ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
	}
	context.AfterFunc(ctx, func() { server.Close() })
	if s.certificate == nil {
		err = server.Serve(s.listener)
	} else {
		server.TLSConfig = &tls.Config{GetCertificate: s.certificate.Get}
		err = server.ServeTLS(s.listener, "", "")
	}
	cancel()
	handling.Lock() // handlers use the store, which is about to be closed
	return err
}

// isOwnHost keeps out pages whose own name has been pointed at this address.
// The port is not compared, so that a tunnel works.
func (s *Server) isOwnHost(host string) bool {
	own, _ := url.Parse(s.URL)
	name := strings.ToLower((&url.URL{Host: host}).Hostname())
	return strings.EqualFold(name, own.Hostname()) || isLoopback(name) || (s.certificate != nil && s.certificate.Leaf().VerifyHostname(name) == nil)
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
