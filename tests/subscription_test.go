//go:build linux

package tests

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// A subscription plays the providers' own hosts for a CLI that uses a login. It
// is an HTTPS proxy on loopback that answers every host itself, so nothing
// leaves the machine. As with a real provider, a refresh token works once.
type subscription struct {
	w *world

	mu      sync.Mutex
	hosts   map[string]bool
	issued  int
	reused  bool // a refresh token came twice
	quotes  bool // it refuses each token, and quotes it
	revoked bool
	access  string // the one token that is taken
}

const tokenPrefix = "invented-refresh-token-"

// subscribe has minion reach the providers through a subscription, and use a login for the main role.
func (w *world) subscribe() *subscription {
	s := &subscription{w: w, hosts: map[string]bool{}}
	quiet := slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	provider := httptest.NewUnstartedServer(s)
	provider.TLS, provider.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{w.trustedCertificate()}}, quiet
	provider.StartTLS()
	proxy := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		s.change(func() { s.hosts[r.Host] = true })
		far, err := net.Dial("tcp", provider.Listener.Addr().String())
		if err != nil {
			return
		}
		defer far.Close()
		near, _, _ := http.NewResponseController(rw).Hijack()
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(far, near)
			far.Close()
		}()
		_, _ = io.Copy(near, far)
	}))
	w.t.Cleanup(provider.Close)
	w.t.Cleanup(proxy.Close)
	w.env = append(w.env, "HTTPS_PROXY="+proxy.URL, "SSL_CERT_FILE="+filepath.Join(w.Dir, "authority.pem"))
	w.write("minion.toml", regexp.MustCompile(`(?m)^base_url = .*\napi_key_file = .*$`).ReplaceAllString(w.read("minion.toml"), `auth = "login"`))
	return s
}

// trustedCertificate makes one for the providers' hosts and loopback, and saves its authority.
func (w *world) trustedCertificate() tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	expect.NoError(w.t, err)
	authority := &x509.Certificate{Subject: pkix.Name{CommonName: "invented"}, NotAfter: time.Now().Add(time.Hour), NotBefore: time.Now().Add(-time.Hour), IsCA: true, BasicConstraintsValid: true}
	host := &x509.Certificate{NotAfter: authority.NotAfter, NotBefore: authority.NotBefore, Subject: pkix.Name{CommonName: "provider"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"chatgpt.com", "auth.openai.com", "api.anthropic.com", "platform.claude.com"}}
	root, err := x509.CreateCertificate(rand.Reader, authority, authority, key.Public(), key)
	expect.NoError(w.t, err)
	leaf, err := x509.CreateCertificate(rand.Reader, host, authority, key.Public(), key)
	expect.NoError(w.t, err)
	w.write("authority.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root})))
	return tls.Certificate{Certificate: [][]byte{leaf}, PrivateKey: key}
}

func (s *subscription) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *subscription) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch route := strings.Replace(r.URL.Path, "/backend-api/codex/", "/v1/", 1); route {
	case "/api/accounts/deviceauth/usercode":
		fmt.Fprint(w, `{"device_auth_id":"device","user_code":"ONE-TIME","interval":"1"}`)
	case "/api/accounts/deviceauth/token":
		fmt.Fprint(w, `{"authorization_code":"good","code_challenge":"c","code_verifier":"v"}`)
	case "/oauth/token", "/v1/oauth/token":
		s.change(func() { s.issue(w, r) })
	case modelapi.Codex.Route(), modelapi.Claude.Route():
		s.change(func() {
			if !s.revoked && !s.quotes && r.Header.Get("Authorization") == "Bearer "+s.access {
				r.Header.Set("Authorization", "Bearer "+s.w.Model.Key)
			}
		})
		r.URL.Path = route
		s.w.Model.ServeHTTP(w, r)
	default:
		modelapi.Refuse(w, http.StatusNotFound, "no such route")
	}
}

func (s *subscription) issue(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if sent := gjson.GetBytes(body, "refresh_token").Str; (sent != "" && sent != fmt.Sprint(tokenPrefix, s.issued)) || s.revoked || gjson.GetBytes(body, "code").Str == "wrong" {
		s.reused = s.reused || (sent != "" && !s.revoked)
		http.Error(w, `{"error":"invalid_grant"}`, http.StatusUnauthorized)
		return
	}
	s.issued++
	claims := fmt.Sprintf(`{"exp":%d,"jti":"%d","https://api.openai.com/auth":{"chatgpt_plan_type":"pro","chatgpt_account_id":"a","chatgpt_user_id":"u"}}`, time.Now().Add(time.Hour).Unix(), s.issued)
	s.access = "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
	fmt.Fprintf(w, `{"id_token":%q,"access_token":%[1]q,"refresh_token":"%s%d","expires_in":3600,"scope":"user:inference user:profile"}`, s.access, tokenPrefix, s.issued)
}

// logIn does what a person would: Codex shows a code, and Claude asks for one.
func (w *world) logIn(code string) *process {
	w.t.Helper()
	cmd := w.command("login", string(w.provider))
	keyboard, err := cmd.StdinPipe()
	expect.NoError(w.t, err)
	p := start(w.t, cmd)
	p.awaitOutput(&p.stdout, map[modelapi.Provider]string{modelapi.Codex: "ONE-TIME", modelapi.Claude: "Paste code"}[w.provider])
	_, _ = io.WriteString(keyboard, code+"#state\n") // Codex may have ended
	return p
}
