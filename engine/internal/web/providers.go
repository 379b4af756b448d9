package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/roster"
	"github.com/minion-appliance/minion/internal/text"
)

// providerTime bounds all the requests of one step of a sign-in.
const providerTime = 15 * time.Second

// A provider is where people sign in. Its tokens are used once, and not kept.
type provider struct {
	ID, Name string
	config.OAuth
	secret string
	issuer atomic.Pointer[oidc.Provider] // GitLab's, once it has been discovered
}

func readProviders(ctx context.Context, a config.Admin) (all []*provider, err error) {
	for _, p := range []*provider{{ID: "github", Name: "GitHub", OAuth: a.GitHub}, {ID: "gitlab", Name: "GitLab", OAuth: a.GitLab}} {
		if p.ClientID == "" {
			continue
		}
		if p.secret, err = p.Secret.Read(ctx); err != nil {
			return nil, err
		}
		all = append(all, p)
	}
	return all, nil
}

func (p *provider) client(ctx context.Context, dashboard string) (*oauth2.Config, error) {
	c := &oauth2.Config{ClientID: p.ClientID, ClientSecret: p.secret, RedirectURL: dashboard + "/auth/" + p.ID + "/callback"}
	if p.ID == "github" {
		c.Scopes = []string{"read:user"}
		c.Endpoint = oauth2.Endpoint{AuthURL: p.BaseURL + "/login/oauth/authorize", TokenURL: p.BaseURL + "/login/oauth/access_token", AuthStyle: oauth2.AuthStyleInParams}
		return c, nil
	}
	if p.issuer.Load() == nil {
		issuer, err := oidc.NewProvider(ctx, p.BaseURL)
		if err != nil {
			return nil, err
		}
		p.issuer.Store(issuer)
	}
	c.Scopes, c.Endpoint = []string{oidc.ScopeOpenID, "email"}, p.issuer.Load().Endpoint()
	c.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	return c, nil
}

// identify exchanges a code for who it was given to.
func (s *Server) identify(ctx context.Context, p *provider, code string, f flow) (roster.Person, error) {
	ctx, cancel := context.WithTimeout(ctx, providerTime)
	defer cancel()
	client, err := p.client(ctx, s.URL)
	if err != nil {
		return roster.Person{}, err
	}
	token, err := client.Exchange(ctx, code, oauth2.VerifierOption(f.Verifier))
	if err != nil {
		return roster.Person{}, err
	}
	if p.ID == "github" {
		return s.gitHubIdentity(ctx, token.AccessToken)
	}
	raw, _ := token.Extra("id_token").(string)
	proof, err := p.issuer.Load().Verifier(&oidc.Config{ClientID: p.ClientID}).Verify(ctx, raw)
	if err != nil {
		return roster.Person{}, err
	} else if proof.Nonce != f.Nonce || proof.Subject == "" {
		return roster.Person{}, errors.New("the ID token is not for this sign-in")
	}
	var claims struct{ Nickname, Email string }
	_ = proof.Claims(&claims) // they are only a label
	return roster.Person{GitLab: roster.Subject{Issuer: proof.Issuer, ID: proof.Subject, Label: text.Line(cmp.Or(claims.Nickname, claims.Email, proof.Subject), 100)}}, nil
}

func (s *Server) gitHubIdentity(ctx context.Context, token string) (roster.Person, error) {
	hub, err := forge.New(s.Config.GitHub.APIURL, http.DefaultTransport, func(context.Context) (string, error) { return token, nil })
	if err != nil {
		return roster.Person{}, err
	}
	self, err := hub.Self(ctx)
	if err == nil && self.ID <= 0 {
		err = errors.New("GitHub names no account for the token")
	}
	return roster.Person{GitHub: self.Account}, err
}
