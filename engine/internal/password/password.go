// Package password hashes and verifies administrators' passwords, with Argon2id.
package password

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/alexedwards/argon2id"
)

// maxLength is in characters.
const maxLength = 64

// costs are the second choice of RFC 9106, on one thread.
var costs = &argon2id.Params{Memory: 64 << 10, Iterations: 3, Parallelism: 1, SaltLength: 16, KeyLength: 32}

func fits(password string) bool {
	return password != "" && utf8.ValidString(password) && utf8.RuneCountInString(password) <= maxLength
}

// Hash returns a new hash, in the PHC format.
func Hash(password string) (string, error) {
	if !fits(password) {
		return "", fmt.Errorf("a password must have 1 to %d characters", maxLength)
	}
	return argon2id.CreateHash(password, costs)
}

// Check refuses what is no hash, and one that would take too much to verify. The error reads on from a key's name.
func Check(hash string) error {
	p, _, _, err := argon2id.DecodeHash(hash)
	switch {
	case err != nil || p.Iterations == 0 || p.Parallelism == 0 || p.SaltLength < 8 || p.KeyLength < 16:
		return errors.New("must be the whole line that `minion hash` prints")
	case p.Memory > 256<<10 || p.Iterations > 16:
		return errors.New("asks for over 256 MiB or 16 passes; make one with `minion hash`")
	}
	return nil
}

// Matches verifies a password against a hash that has passed Check.
func Matches(password, hash string) bool {
	if !fits(password) {
		return false
	}
	matches, err := argon2id.ComparePasswordAndHash(password, hash)
	return matches && err == nil
}
