package web

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/minion-appliance/minion/engine/internal/roster"
	"github.com/minion-appliance/minion/internal/text"
)

const flowCookie, flowLife = "minion-flow", 10 * time.Minute

// A flow is a sign-in that is under way. The browser holds it, signed, so that
// starting one costs the server nothing. Another port can see that cookie, so it
// has only the signatures of the secrets that finish a flow.
type flow struct {
	Provider, Nonce, Verifier string
	Began                     time.Time
	// State signs the state parameter.
	State string
	// Link signs the CSRF token of the session that the identity is to be linked to, or is empty.
	Link string
}

func (v *visit) provider(id string) (*provider, error) {
	if at := slices.IndexFunc(v.providers, func(p *provider) bool { return p.ID == id }); at >= 0 {
		return v.providers[at], nil
	}
	return nil, refuse(http.StatusNotFound, "That way to sign in is not set up.")
}

// begin returns the provider's address for a new flow.
func (v *visit) begin(link string) (string, error) {
	p, err := v.provider(v.r.PathValue("provider"))
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(v.ctx, providerTime)
	defer cancel()
	client, err := p.client(ctx, v.URL)
	if err != nil {
		return "", v.providerFailed(p, err)
	}
	state := rand.Text()
	f := flow{p.ID, rand.Text(), oauth2.GenerateVerifier(), time.Now(), sign(v.key, "state "+state), link}
	encoded, err := json.Marshal(f)
	payload := base64.RawURLEncoding.EncodeToString(encoded)
	v.setCookie(flowCookie, payload+"."+sign(v.key, payload), flowLife)
	return client.AuthCodeURL(state, oauth2.S256ChallengeOption(f.Verifier), oidc.Nonce(f.Nonce)), err
}

func (v *visit) providerFailed(p *provider, err error) error {
	v.Log.Warn("a sign-in failed", "provider", p.ID, "cause", text.Line(strings.ReplaceAll(err.Error(), p.secret, "[secret]"), 300))
	return refuse(http.StatusBadGateway, "%s did not confirm the sign-in. Try again; minion's log says more.", p.Name)
}

// providerRefused explains a callback that has an error in the place of a code.
func (v *visit) providerRefused(p *provider) error {
	code := text.Line(cmp.Or(v.query("error"), "no code and no error"), 100)
	if code == "access_denied" {
		return refuse(http.StatusForbidden, "The sign-in was cancelled at %s.", p.Name)
	}
	v.Log.Warn("a sign-in failed", "provider", p.ID, "cause", code, "detail", text.Line(v.query("error_description"), 300))
	return refuse(http.StatusBadGateway, "%s refused the sign-in: %s. minion's operator should check the application that is registered there.", p.Name, code)
}

func (v *visit) startSignIn() error {
	to, err := v.begin("")
	if err != nil {
		return err
	}
	return v.redirect(to)
}

// startLink goes on by way of a page, since a form may not lead to another site.
func (v *visit) startLink() error {
	to, err := v.begin(sign(v.key, "link "+v.session.CSRF))
	if err != nil {
		return err
	}
	v.w.Header().Set("Refresh", "0; url="+to)
	return show(v, "onward", "Link an account", to)
}

// resume returns the flow that this browser began with a provider, and ends it.
func (v *visit) resume(provider string) (f flow, ok bool) {
	payload, signature, _ := strings.Cut(v.cookie(flowCookie), ".")
	encoded, err := base64.RawURLEncoding.DecodeString(payload)
	if err != nil || !hmac.Equal([]byte(signature), []byte(sign(v.key, payload))) || json.Unmarshal(encoded, &f) != nil ||
		!hmac.Equal([]byte(f.State), []byte(sign(v.key, "state "+v.query("state")))) {
		return f, false
	}
	v.setCookie(flowCookie, "", 0)
	if f.Link != "" {
		if v.claimed == nil || f.Link != sign(v.key, "link "+v.claimed.CSRF) {
			return f, false
		}
		v.session = v.claimed // the state stands in for its key
	}
	return f, f.Provider == provider && time.Since(f.Began) < flowLife
}

func callback(id string) func(*visit) error {
	return func(v *visit) error {
		p, err := v.provider(id)
		if err != nil {
			return err
		}
		f, ok := v.resume(id)
		if !ok {
			return refuse(http.StatusBadRequest, "This sign-in was not begun in this browser, or has expired. Start again at %s.", v.URL)
		} else if v.query("code") == "" {
			return v.providerRefused(p)
		}
		identity, err := v.identify(v.ctx, p, v.query("code"), f)
		if err != nil {
			return v.providerFailed(p, err)
		}
		if f.Link == "" {
			if err := v.People.Change(identity, func(*roster.Person) error { return nil }); err != nil { // it may have a new name
				return err
			}
			return v.signIn(cmp.Or(identity.GitHub.Login, identity.GitLab.Label), identity)
		}
		if err := v.People.Link(v.session.identity, identity); errors.Is(err, roster.ErrLinked) {
			return refuse(http.StatusConflict, "They cannot be linked: %v.", err)
		} else if err != nil {
			return err
		}
		return v.done("/auth/login", "Your %s account is linked.", p.Name)
	}
}

func (v *visit) unlink() error {
	if err := v.People.Unlink(v.session.identity); err != nil {
		return err
	}
	return v.done("/auth/login", "The accounts are no longer linked.")
}

func (v *visit) account() error {
	if v.canResume() {
		return v.resumeSession()
	}
	type way struct {
		*provider
		Linked string
	}
	var data struct {
		Ways             []way
		Password, Linked bool
	}
	var person roster.Person
	name, title := "welcome", "Sign in"
	if v.session != nil && !v.session.IsAdministrator() {
		var err error
		if person, err = v.person(); err != nil {
			return err
		}
		name, title = "account", "Account"
	}
	for _, p := range v.providers {
		data.Ways = append(data.Ways, way{p, map[string]string{"github": person.GitHub.Login, "gitlab": person.GitLab.Label}[p.ID]})
	}
	data.Password, data.Linked = len(v.hashes) > 0, len(person.Keys()) > 1
	return show(v, name, title, data)
}
