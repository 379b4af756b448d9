// Package keypair serves a certificate from its files, so that a renewal needs no restart.
package keypair

import (
	"crypto/tls"
	"crypto/x509"
	"sync/atomic"
)

// A Pair is a certificate and its key.
type Pair struct {
	certFile, keyFile string
	last              atomic.Pointer[tls.Certificate]
}

// Load reads the files once, to prove them.
func Load(certFile, keyFile string) (*Pair, error) {
	certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
	p := &Pair{certFile: certFile, keyFile: keyFile}
	p.last.Store(&certificate)
	return p, err
}

// Leaf is the certificate that was last read.
func (p *Pair) Leaf() *x509.Certificate { return p.last.Load().Leaf }

// Get is for [tls.Config.GetCertificate]. It reads the files anew.
func (p *Pair) Get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if renewed, err := tls.LoadX509KeyPair(p.certFile, p.keyFile); err == nil { // it fails while only one file is new
		p.last.Store(&renewed)
	}
	return p.last.Load(), nil
}
