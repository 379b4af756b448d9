package worker

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/wire"
	"github.com/minion-appliance/minion/internal/text"
)

// A link is the way to the orchestrator.
type link struct {
	url, token string
	transport  *http.Transport
	// secret names the session, if there is one.
	secret string
}

var errWrongKey = errors.New("the orchestrator's certificate is not the one in certificate_pin; check base_url, or make the worker's file anew")

func newLink(c *config.Worker, token string) (*link, error) {
	settings := &tls.Config{MinVersion: tls.VersionTLS13}
	if c.Pin != "" {
		// The key is the whole identity, so neither a name nor an authority is needed.
		settings.InsecureSkipVerify = true
		settings.VerifyConnection = func(state tls.ConnectionState) error {
			if wire.Pin(state.PeerCertificates[0]) != c.Pin {
				return errWrongKey
			}
			return nil
		}
	} else if c.CAFile != "" {
		authorities, err := os.ReadFile(c.CAFile)
		if settings.RootCAs = x509.NewCertPool(); err != nil || !settings.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("ca_file: %w", cmp.Or(err, errors.New("it holds no certificate in PEM form")))
		}
	}
	// It is used with no client, and so follows no redirect.
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig, transport.MaxIdleConnsPerHost, transport.DisableCompression = settings, 16, true
	return &link{url: c.URL, token: token, transport: transport}, nil
}

// inSession returns a link of its own for a new session. It notices a dead connection well within the lease.
func (l *link) inSession(lease time.Duration) *link {
	transport := l.transport.Clone()
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: max(lease/8, time.Second), PingTimeout: max(lease/6, time.Second)}
	return &link{url: l.url, token: l.token, transport: transport, secret: rand.Text()}
}

// A refusal is an answer other than 200.
type refusal struct {
	status int
	said   string
}

func (r *refusal) Error() string {
	return fmt.Sprintf("the orchestrator answers %d: %s", r.status, r.said)
}

// status is that of a refusal, or 0.
func status(err error) int {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.status
	}
	return 0
}

// isLasting reports whether asking again cannot help.
func isLasting(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	code := status(err)
	return untrusted || notTLS || errors.Is(err, errWrongKey) || (code != 0 && code < http.StatusInternalServerError && code != http.StatusTooManyRequests)
}

func (l *link) authorize(header http.Header) {
	header.Set("Authorization", "Bearer "+l.token)
	header.Set(wire.SessionHeader, l.secret)
}

// exchange makes one request, and has read take an answer of 200.
func (l *link) exchange(ctx context.Context, method, route string, header http.Header, body io.Reader, read func(io.Reader) error) error {
	r, err := http.NewRequestWithContext(ctx, method, l.url+route, body)
	if err != nil {
		return err
	}
	maps.Copy(r.Header, header)
	l.authorize(r.Header)
	resp, err := l.transport.RoundTrip(r)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		said, _ := io.ReadAll(io.LimitReader(resp.Body, 1000))
		if resp.Header.Get("Location") != "" {
			said = []byte("redirects are not followed; correct base_url")
		}
		return &refusal{resp.StatusCode, text.Line(string(said), 500)}
	}
	return read(resp.Body)
}

// send is exchange for a message in JSON.
func send[T any](ctx context.Context, l *link, method, route string, message T, read func(io.Reader) error) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return l.exchange(ctx, method, route, nil, bytes.NewReader(body), read)
}

// maxOrdersBytes is far above a prompt, a candidate and skills for each of a worker's jobs.
const maxOrdersBytes = 1 << 30

func into[T any](answer *T) func(io.Reader) error {
	return func(r io.Reader) error { return json.NewDecoder(io.LimitReader(r, maxOrdersBytes)).Decode(answer) }
}

func discard(r io.Reader) error {
	_, err := io.CopyN(io.Discard, r, 1000)
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// insist tries until that works, cannot work, or ctx is done.
func insist(ctx context.Context, longest time.Duration, try func() error) error {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, longest) {
		err := try()
		if err == nil || isLasting(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w (%v)", context.Cause(ctx), err) //nolint:errorlint // only the first is the cause
		case <-time.After(pause):
		}
	}
}
