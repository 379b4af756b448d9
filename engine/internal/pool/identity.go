package pool

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/wire"
	"github.com/minion-appliance/minion/internal/disk"
	"github.com/minion-appliance/minion/internal/keypair"
)

// An Identity is the orchestrator's certificate.
type Identity struct {
	// Pin is what workers must be told of one that minion has made; otherwise empty.
	Pin string

	*keypair.Pair
}

// LoadIdentity reads the operator's certificate, or else minion's own, which it makes the first time.
func LoadIdentity(c *config.Config) (*Identity, error) {
	certFile, keyFile := c.Remote.CertFile, c.Remote.KeyFile
	own := certFile == ""
	if own {
		certFile = filepath.Join(c.WorkersDir(), "certificate.pem")
		keyFile = certFile
		if err := generateOnce(certFile); err != nil {
			return nil, fmt.Errorf("make a certificate for workers: %w", err)
		}
	}
	pair, err := keypair.Load(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("the certificate %s: %w; correct remote_executor.tls_cert_file and tls_key_file", certFile, err)
	}
	id := &Identity{Pair: pair}
	if own {
		id.Pin = wire.Pin(pair.Leaf())
	}
	return id, nil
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
