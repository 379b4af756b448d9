package pool

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/internal/disk"
)

// tokenPause is how soon a removed token cuts its worker off.
const tokenPause = time.Second

// NewToken returns 32 random bytes.
func NewToken() string {
	token := make([]byte, 32)
	rand.Read(token)
	return base64.RawURLEncoding.EncodeToString(token)
}

func digestFile(c *config.Config, name string) string {
	return filepath.Join(c.WorkersDir(), name+".sha256")
}

// SaveToken makes a token the one of a worker. Only its digest is kept.
func SaveToken(c *config.Config, name, token string) error {
	if err := os.MkdirAll(c.WorkersDir(), 0o700); err != nil {
		return err
	}
	return disk.Replace(digestFile(c, name), fmt.Appendf(nil, "%x\n", sha256.Sum256([]byte(token))))
}

// RemoveToken undoes SaveToken.
func RemoveToken(c *config.Config, name string) error { return os.Remove(digestFile(c, name)) }

// Digest reads that of a worker's token, as it is now. It is zero after an error.
func Digest(ctx context.Context, c *config.Config, profile config.Profile) (digest [sha256.Size]byte, err error) {
	if profile.Token.IsSet() {
		token, err := profile.Token.Read(ctx)
		if err != nil {
			return digest, err
		}
		if err := config.CheckToken(token); err != nil {
			return digest, fmt.Errorf("its token %w", err)
		}
		return sha256.Sum256([]byte(token)), nil
	}
	saved, err := os.ReadFile(digestFile(c, profile.Name))
	if isUnreadable(err) {
		return digest, err
	} else if err == nil {
		saved, err = hex.DecodeString(strings.TrimSpace(string(saved)))
	}
	if err != nil || len(saved) != sha256.Size {
		return digest, fmt.Errorf("it has no token; run `minion worker token %s`", profile.Name)
	}
	return [sha256.Size]byte(saved), nil
}

// isUnreadable tells a fault of the host's from a token that has been taken away.
func isUnreadable(err error) bool {
	_, ofFile := errors.AsType[*fs.PathError](err)
	return ofFile && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission)
}

// authenticate reads the tokens again before it refuses one, which may have just been made.
func (p *Pool) authenticate(token string) *member {
	if found := p.holderOf(token); found != nil {
		return found
	}
	p.refreshTokens(context.Background())
	return p.holderOf(token)
}

// holderOf takes the same time whichever token is given.
func (p *Pool) holderOf(token string) (found *member) {
	digest := sha256.Sum256([]byte(token))
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.members {
		if subtle.ConstantTimeCompare(m.digest[:], digest[:]) == 1 && found == nil {
			found = m
		}
	}
	return found
}

// SetWorkers gives the pool the configured workers. One whose token has
// changed, or that is no longer listed, is cut off. A changed profile holds for new jobs.
func (p *Pool) SetWorkers(ctx context.Context, profiles []config.Profile) {
	p.setting.Lock()
	defer p.setting.Unlock()
	p.profiles = profiles
	p.readTokens(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notifyLocked()
}

func (p *Pool) readTokens(ctx context.Context) {
	digests := map[string][sha256.Size]byte{}
	for _, profile := range p.profiles {
		digest, err := Digest(ctx, p.config, profile) // check says why there is none
		if isUnreadable(err) {
			digest = p.digests[profile.Name]
		}
		digests[profile.Name] = digest
	}
	p.digests = digests
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removeLocked(func(m *member) bool {
		digest, listed := digests[m.Name]
		return m.launch == nil && (!listed || digest != m.digest)
	}, "its token has been removed")
	for _, profile := range p.profiles {
		if at := slices.IndexFunc(p.members, func(m *member) bool { return m.launch == nil && m.Name == profile.Name }); at >= 0 {
			p.members[at].Profile = profile
		} else {
			p.members = append(p.members, &member{Profile: profile, digest: digests[profile.Name]})
		}
	}
}

func (p *Pool) watchTokens(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(tokenPause):
			p.refreshTokens(ctx)
		}
	}
}

// refreshTokens shares one reading among all who wait for it, so that strangers cannot keep the disk busy.
func (p *Pool) refreshTokens(ctx context.Context) {
	asked := time.Now()
	p.setting.Lock()
	defer p.setting.Unlock()
	if p.tokensRead.Before(asked) {
		time.Sleep(time.Until(p.tokensRead.Add(tokenPause / 10)))
		p.tokensRead = time.Now()
		p.readTokens(ctx)
	}
}
