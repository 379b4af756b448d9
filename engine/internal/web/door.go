package web

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/minion-appliance/minion/engine/internal/password"
	"github.com/minion-appliance/minion/engine/internal/roster"
	"github.com/minion-appliance/minion/internal/text"
)

const (
	// deviceCookie marks a browser in which an administrator has signed in. It
	// grants nothing but a queue of its own, so a flood cannot lock them out.
	deviceCookie = "minion-device"
	deviceLife   = 365 * 24 * time.Hour

	// Each name and each address gets a burst of failures, and then one for each pause.
	failureBurst, failurePause = 10, 30 * time.Second
	hashWait                   = 5 * time.Second
)

// A door checks passwords, at a bounded rate and with at most two hashes at a time.
type door struct {
	hashes                 map[string]string
	forStrangers, forKnown chan struct{}

	mu sync.Mutex
	// Strangers can push a limiter out of others, but never out of own.
	own    map[string]*rate.Limiter
	others *lru.Cache[string, *rate.Limiter]
}

func newDoor(hashes map[string]string) *door {
	d := &door{hashes: hashes, forStrangers: make(chan struct{}, 1), forKnown: make(chan struct{}, 1), own: map[string]*rate.Limiter{}}
	d.others, _ = lru.New[string, *rate.Limiter](4096) // the size is positive
	for name := range hashes {
		d.own["name "+name], d.own["device "+name] = newLimiter(), newLimiter()
	}
	return d
}

func newLimiter() *rate.Limiter { return rate.NewLimiter(rate.Every(failurePause), failureBurst) }

// spend takes one try from each of some limiters, or from none, and returns what gives them back.
func (d *door) spend(now time.Time, keys ...string) (refund func(), ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var limiters []*rate.Limiter
	for _, key := range keys {
		limiter := d.own[key]
		if limiter == nil {
			if limiter, ok = d.others.Get(key); !ok {
				limiter = newLimiter()
				d.others.Add(key, limiter)
			}
		}
		if limiters = append(limiters, limiter); limiter.TokensAt(now) < 1 {
			return nil, false
		}
	}
	add := func(tries int) {
		for _, limiter := range limiters {
			limiter.AllowN(now, -tries)
		}
	}
	add(-1)
	return func() { add(1) }, true
}

// device is the same across restarts, and changes with the password.
func (d *door) device(name string) string { return sign([]byte(d.hashes[name]), "device "+name) }

func sign(key []byte, message string) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(message))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

var (
	errFlood         = refuse(http.StatusTooManyRequests, "There have been too many tries. Wait for a minute.")
	errWrongPassword = refuse(http.StatusUnauthorized, "The name or the password is wrong.")
)

func (d *door) check(ctx context.Context, name, plain, device string, peer netip.Addr, now time.Time) error {
	hash, exists := d.hashes[name]
	slot, keys := d.forStrangers, []string{"address " + peer.String(), "name " + text.Clip(name, 100)}
	if exists && hmac.Equal([]byte(device), []byte(d.device(name))) {
		slot, keys = d.forKnown, []string{"device " + name}
	} else if !exists { // it takes as long as for one that does
		hash = slices.Min(slices.Collect(maps.Values(d.hashes)))
	}
	refund, ok := d.spend(now, keys...)
	if !ok {
		return errFlood
	}
	select {
	case slot <- struct{}{}:
		defer func() { <-slot }()
	case <-time.After(hashWait):
		return errFlood
	case <-ctx.Done():
		return errFlood
	}
	if !password.Matches(plain, hash) || !exists {
		return errWrongPassword
	}
	refund()
	return nil
}

var errNoAdministrator = refuse(http.StatusForbidden, "No administrator can sign in. Put what `minion hash` prints in admin.administrators, and restart minion.")

type passwordPage struct{ Name, Problem string }

func (v *visit) passwordForm() error {
	if len(v.hashes) == 0 {
		return errNoAdministrator
	}
	return show(v, "password", "Sign in", passwordPage{})
}

func (v *visit) checkPassword() error {
	if len(v.hashes) == 0 {
		return errNoAdministrator
	}
	name := v.form("username")
	err := v.door.check(v.ctx, name, v.r.PostForm.Get("password"), v.cookie(deviceCookie), v.peer(), time.Now())
	if r, refused := errors.AsType[refusal](err); refused {
		if errors.Is(err, errFlood) {
			v.w.Header().Set("Retry-After", "60")
		} else {
			v.Log.Warn("a sign-in to the dashboard failed", "address", v.peer()) // the name may be a password
		}
		return showAs(v, r.status, "password", "Sign in", passwordPage{name, r.words})
	}
	v.Log.Info("an administrator signed in", "name", name, "address", v.peer())
	v.setCookie(deviceCookie, v.door.device(name), deviceLife)
	return v.signIn(name, roster.Person{})
}
