package pool

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/wire"
	"github.com/minion-appliance/minion/internal/disk"
)

// An Identity is the orchestrator's certificate.
type Identity struct {
	// Pin is what workers must be told of one that minion has made; otherwise empty.
	Pin string

	certFile, keyFile string
	last              atomic.Pointer[tls.Certificate]
}

// LoadIdentity reads the operator's certificate, or else minion's own, which it makes the first time.
func LoadIdentity(c *config.Config) (*Identity, error) {
	id := &Identity{certFile: c.Remote.CertFile, keyFile: c.Remote.KeyFile}
	own := id.certFile == ""
	if own {
		id.certFile = filepath.Join(c.WorkersDir(), "certificate.pem")
		id.keyFile = id.certFile
		if err := generateOnce(id.certFile); err != nil {
			return nil, fmt.Errorf("make a certificate for workers: %w", err)
		}
	}
	certificate, err := tls.LoadX509KeyPair(id.certFile, id.keyFile)
	if err != nil {
		return nil, fmt.Errorf("the certificate %s: %w; correct remote_executor.tls_cert_file and tls_key_file", id.certFile, err)
	}
	if id.last.Store(&certificate); own {
		id.Pin = wire.Pin(certificate.Leaf)
	}
	return id, nil
}

// certificate reads the files anew, so that a renewal needs no restart.
func (id *Identity) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if renewed, err := tls.LoadX509KeyPair(id.certFile, id.keyFile); err == nil { // it fails while only one file is new
		id.last.Store(&renewed)
	}
	return id.last.Load(), nil
}

// generateOnce never replaces a file, which workers may have pinned.
func generateOnce(file string) error {
	if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "minion"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(100, 0, 0)}
	certificate, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr, os.MkdirAll(filepath.Dir(file), 0o700)); err != nil {
		return err
	}
	staged := file + "." + rand.Text()
	defer os.Remove(staged)
	if err := disk.Replace(staged, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)); err != nil {
		return err
	}
	if err := os.Link(staged, file); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
