// Package signin simulates the two ways to sign in to the dashboard: GitHub's
// OAuth and GitLab's OpenID Connect. Whoever asks can be anyone.
package signin

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html/template"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// The one application that is registered with both.
const (
	ClientID     = "rehearsal"
	ClientSecret = "rehearsal-client-secret"
)

// GitLabPath is where GitLab is, on GitHub's server.
const GitLabPath = "/gitlab"

// A Person has an account with both.
type Person struct {
	ID           int64
	Login, Token string
}

// A Provider is both of them.
type Provider struct {
	URL    string
	People func() []Person
	// Tamper, if set, can spoil each ID token.
	Tamper func(*Claims)

	key    *ecdsa.PrivateKey
	grants sync.Map // of grant, by code
}

type grant struct {
	Person
	asked url.Values
}

// Claims are those of an ID token.
type Claims struct {
	Issuer   string `json:"iss"`
	Subject  string `json:"sub"`
	Audience string `json:"aud"`
	Expires  int64  `json:"exp"`
	Nonce    string `json:"nonce"`
	Nickname string `json:"nickname"`
}

// Before serves the provider's routes, and leaves the rest to next.
func (p *Provider) Before(next http.Handler) http.Handler {
	p.key, _ = ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // the source of randomness cannot fail
	issuer, mux := p.URL+GitLabPath, http.NewServeMux()
	for _, prefix := range []string{"/login", GitLabPath} {
		mux.HandleFunc("GET "+prefix+"/oauth/authorize", p.authorize)
		mux.HandleFunc("POST "+prefix+"/oauth/access_token", p.exchange)
	}
	mux.HandleFunc("GET "+GitLabPath+"/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"issuer":"%s","authorization_endpoint":"%[1]s/oauth/authorize","token_endpoint":"%[1]s/oauth/access_token",
			"jwks_uri":"%[1]s/keys","id_token_signing_alg_values_supported":["ES256"]}`, issuer)
	})
	mux.HandleFunc("GET "+GitLabPath+"/keys", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: p.key.Public(), Use: "sig"}}})
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/login/") || strings.HasPrefix(r.URL.Path, GitLabPath+"/") {
			mux.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

var choice = template.Must(template.New("").Parse(`<!doctype html><title>Simulated sign-in</title><h1>Simulated sign-in</h1>
{{range .People}}<p><a id="{{.Login}}" href="{{$.URL}}&login={{.Login}}">Go on as {{.Login}}</a>{{end}}`))

func (p *Provider) authorize(w http.ResponseWriter, r *http.Request) {
	asked, people := r.URL.Query(), p.People()
	back, err := url.Parse(asked.Get("redirect_uri"))
	at := slices.IndexFunc(people, func(each Person) bool { return each.Login == asked.Get("login") })
	switch {
	case err != nil || asked.Get("client_id") != ClientID || !net.ParseIP(back.Hostname()).IsLoopback():
		http.Error(w, "the client or its redirect_uri is not registered", http.StatusBadRequest)
	case at < 0:
		_ = choice.Execute(w, struct {
			URL    string
			People []Person
		}{r.URL.RequestURI(), people})
	default:
		code := rand.Text()
		p.grants.Store(code, grant{people[at], asked})
		back.RawQuery = url.Values{"code": {code}, "state": {asked.Get("state")}}.Encode()
		http.Redirect(w, r, back.String(), http.StatusFound)
	}
}

func (p *Provider) exchange(w http.ResponseWriter, r *http.Request) {
	stored, _ := p.grants.LoadAndDelete(r.FormValue("code"))
	g, granted := stored.(grant)
	challenge := sha256.Sum256([]byte(r.FormValue("code_verifier")))
	valid := granted && r.FormValue("client_id") == ClientID && r.FormValue("client_secret") == ClientSecret &&
		r.FormValue("redirect_uri") == g.asked.Get("redirect_uri") && base64.RawURLEncoding.EncodeToString(challenge[:]) == g.asked.Get("code_challenge")
	if !strings.HasPrefix(r.URL.Path, GitLabPath) { // GitHub answers with a form, and with 200 even for an error
		w.Header().Set("Content-Type", "application/x-www-form-urlencoded")
		answer := url.Values{"error": {"bad_verification_code"}}
		if valid {
			answer = url.Values{"access_token": {g.Token}, "token_type": {"bearer"}}
		}
		fmt.Fprint(w, answer.Encode())
		return
	}
	w.Header().Set("Content-Type", "application/json")
	token, err := p.idToken(g)
	if !valid || err != nil {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"error":"invalid_grant"}`)
		return
	}
	fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","id_token":%q}`, rand.Text(), token)
}

// idToken has the number of the person's GitHub ID as its subject, which must not pass for that.
func (p *Provider) idToken(g grant) (string, error) {
	claims := Claims{p.URL + GitLabPath, strconv.FormatInt(g.ID, 10), ClientID, time.Now().Add(2 * time.Minute).Unix(), g.asked.Get("nonce"), g.Login}
	if p.Tamper != nil {
		p.Tamper(&claims)
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: p.key}, nil)
	if err != nil {
		return "", err
	}
	return jwt.Signed(signer).Claims(claims).Serialize()
}
