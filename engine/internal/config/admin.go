package config

import (
	"cmp"
	"net"
	"net/url"
	"regexp"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/password"
)

// Admin is the dashboard.
type Admin struct {
	Listen string // empty for none
	// URL is where people reach it, with no slash at the end; empty if that is where it listens.
	URL               string
	CertFile, KeyFile string
	Administrators    []Administrator
	GitHub, GitLab    OAuth
	// MainChoices and CriticChoices are the models that people may choose for their own jobs.
	MainChoices, CriticChoices []Role
	MetricsToken               Secret
}

// An Administrator signs in with a password.
type Administrator struct {
	Name string
	Hash Secret
}

// OAuth is an application that is registered with a provider of sign-in.
type OAuth struct {
	ClientID string // empty for none
	Secret   Secret
	BaseURL  string
}

// Secrets lists the dashboard's.
func (a Admin) Secrets() []Secret {
	secrets := []Secret{a.GitHub.Secret, a.GitLab.Secret, a.MetricsToken}
	for _, administrator := range a.Administrators {
		secrets = append(secrets, administrator.Hash)
	}
	return secrets
}

const (
	placeholderHash = "PASTE_GENERATED_HASH_HERE"
	maxChoices      = 16
)

var usernamePattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,100}$`)

func (l *loader) admin(f fileAdmin, c *Config) Admin {
	if !l.written["admin"] {
		return Admin{}
	}
	a := Admin{
		Listen: l.address("admin.listen", cmp.Or(f.Listen, "127.0.0.1:8377")), CertFile: l.place(f.CertFile), KeyFile: l.place(f.KeyFile),
		Administrators: l.administrators(f.Administrators),
		MainChoices:    l.models("admin.user_model_choices.main", f.Choices.Main, c.Main),
		CriticChoices:  l.models("admin.user_model_choices.critic", f.Choices.Critic, c.Rounds.Critic),
		MetricsToken:   l.secret("admin.metrics_token", f.MetricsToken, f.MetricsTokenFile),
	}
	switch host, _, err := net.SplitHostPort(a.Listen); {
	case (a.CertFile == "") != (a.KeyFile == ""):
		l.fail("admin", "needs both tls_cert_file and tls_key_file, or neither")
	case err == nil && a.CertFile == "" && !net.ParseIP(host).IsLoopback():
		l.fail("admin.listen", `would take passwords unencrypted; use a loopback address such as "127.0.0.1:8377", or set tls_cert_file and tls_key_file`)
	}
	if f.URL != "" {
		a.URL = l.origin("admin.url", f.URL, "")
	}
	web := strings.Replace(strings.TrimSuffix(c.GitHub.APIURL, "api/v3/"), "://api.", "://", 1)
	a.GitHub, a.GitLab = l.oauth("github", f.GitHub, web, &a.URL), l.oauth("gitlab", f.GitLab, "https://gitlab.com", &a.URL)
	if a.CertFile != "" && strings.HasPrefix(a.URL, "http:") {
		l.fail("admin", "has a certificate, so its url and redirect_url must start with https://")
	}
	switch key := "admin.user_model_choices"; {
	case len(a.MainChoices) > maxChoices || len(a.CriticChoices) > maxChoices:
		l.fail(key, "can have at most %d choices for each role", maxChoices)
	case len(a.CriticChoices) > 0 && c.Rounds.Critic.Provider == "":
		l.fail(key+".critic", "needs a critic; set adversarial")
	case len(a.MainChoices)+len(a.CriticChoices) > 0 && a.GitHub.ClientID == "":
		l.warn(key, "has no effect until people can sign in; set admin.github_oauth")
	}
	return a
}

// origin checks an address that ends in a given path, and returns it without that.
func (l *loader) origin(key, address, path string) string {
	u, _ := url.Parse(l.endpoint(key, address, false))
	if u == nil || u.Host == "" {
		return ""
	} else if u.Path != path {
		l.fail(key, "must be %s://%s%s", u.Scheme, u.Host, path)
	}
	return u.Scheme + "://" + u.Host
}

func (l *loader) administrators(written []fileAdministrator) (all []Administrator) {
	names := map[string]bool{}
	for i, f := range written {
		key := element("admin.administrators", i)
		if !usernamePattern.MatchString(f.Username) || f.Username == "." || f.Username == ".." || names[strings.ToLower(f.Username)] {
			l.fail(key+".username", "must be at most 100 letters, digits and . _ -, and differ from the others by more than letter case")
		}
		names[strings.ToLower(f.Username)] = true
		if f.PasswordHash == placeholderHash {
			l.warn(key+".password_hash", "is the placeholder, so %s cannot sign in; `minion hash` makes a real one", f.Username)
			continue
		} else if err := password.Check(strings.TrimSpace(f.PasswordHash)); err != nil && f.PasswordHashFile == "" {
			l.fail(key+".password_hash", "%v", err)
		}
		all = append(all, Administrator{f.Username, l.secret(key+".password_hash", f.PasswordHash, f.PasswordHashFile)})
	}
	return all
}

// oauth also takes the dashboard's address from redirect_url, if that is all that names it.
func (l *loader) oauth(provider string, f fileOAuth, defaultURL string, address *string) OAuth {
	key := "admin." + provider + "_oauth"
	if f == (fileOAuth{}) {
		return OAuth{}
	}
	o := OAuth{
		ClientID: strings.TrimSpace(f.ClientID), Secret: l.secret(key+".client_secret", f.ClientSecret, f.ClientSecretFile),
		BaseURL: l.endpoint(key+".base_url", cmp.Or(f.BaseURL, defaultURL), false),
	}
	if o.ClientID == "" || !o.Secret.IsSet() {
		l.fail(key, "needs client_id and client_secret_file, from the application that you register there")
	}
	if f.RedirectURL != "" {
		origin := l.origin(key+".redirect_url", f.RedirectURL, "/auth/"+provider+"/callback")
		if *address = cmp.Or(*address, origin); origin != *address && origin != "" {
			l.fail(key+".redirect_url", "must start with %s, since a sign-in holds for one address", *address)
		}
	}
	return o
}

func (s sheet) admin() {
	a := s.Admin
	if put(s, "listen", a.Listen); a.Listen == "" {
		return
	}
	put(s, "url", a.URL)
	put(s, "tls_cert_file", a.CertFile)
	put(s, "tls_key_file", a.KeyFile)
	s.secret(a.MetricsToken)
	for _, administrator := range a.Administrators {
		put(sheet{s.Config, "", s.rows}, strings.TrimSuffix(administrator.Hash.key, "password_hash")+"username", administrator.Name)
		s.secret(administrator.Hash)
	}
	for i, provider := range []string{"github", "gitlab"} {
		if o, s := [...]OAuth{a.GitHub, a.GitLab}[i], s.below(provider+"_oauth"); o.ClientID != "" {
			put(s, "client_id", o.ClientID)
			s.secret(o.Secret)
			put(s, "base_url", o.BaseURL)
			put(s, "redirect_url", a.URL+"/auth/"+provider+"/callback")
		}
	}
	s.choices("user_model_choices.main", a.MainChoices)
	s.choices("user_model_choices.critic", a.CriticChoices)
}
