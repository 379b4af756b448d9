package wire

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
)

// Pin names a certificate's key, and so outlasts its renewal.
func Pin(certificate *x509.Certificate) string {
	return fmt.Sprintf("%x", sha256.Sum256(certificate.RawSubjectPublicKeyInfo))
}
