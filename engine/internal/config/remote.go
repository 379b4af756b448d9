package config

import (
	"cmp"
	"errors"
	"maps"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/request"
)

// Remote says how workers reach the orchestrator, and what each may do.
type Remote struct {
	Listen string // empty if there are no workers
	URL    string // as they reach it; may be empty
	// CertFile and KeyFile are empty for a certificate that minion makes.
	CertFile, KeyFile string
	// Lease is how long a worker may go unheard.
	Lease time.Duration
	// Local says that jobs run on this host, too or alone.
	Local   bool
	Workers []Profile
	Fleet   *Fleet // nil for none
}

// A Profile is what a token lets a worker do.
type Profile struct {
	Name string
	// Token is not set if `minion worker token` is to make it.
	Token Secret
	// Repositories and Commands are nil for all.
	Repositories []int64
	Commands     []string
	Capacity     int

	key   string // where the file has it
	names []string
}

// Allows reports whether a request is within the profile.
func (p Profile) Allows(r *request.Request) bool {
	return (p.Repositories == nil || slices.Contains(p.Repositories, r.Repository.ID)) && (p.Commands == nil || slices.Contains(p.Commands, r.Command))
}

// A Fleet starts a single-use worker for each job.
type Fleet struct {
	Profile
	Command        []string
	Template       string // a file
	ConnectTimeout time.Duration
}

// WorkersDir holds the digests of the tokens that minion has made, and its certificate.
func (c *Config) WorkersDir() string { return filepath.Join(c.StateDir, "workers") }

// minTokenLength is that of 32 bytes in base64.
const minTokenLength = 43

// CheckToken refuses a worker's token that cannot hold 32 random bytes.
func CheckToken(token string) error {
	least := minTokenLength
	if strings.Trim(token, "0123456789abcdefABCDEF") == "" {
		least = 64
	}
	if len(token) < least {
		return errors.New("must hold at least 32 random bytes; `minion worker token` makes one, and so does `openssl rand -hex 32`")
	}
	return nil
}

func (l *loader) remote(f file, c *Config) Remote {
	written := f.RemoteExecutor
	if written == (fileRemote{}) && len(f.Workers) == 0 && !l.written["fleet"] {
		return Remote{Local: true}
	}
	r := Remote{
		Listen: l.address("remote_executor.listen", written.Listen), Local: written.KeepLocal,
		CertFile: l.place(written.CertFile), KeyFile: l.place(written.KeyFile),
		Lease: time.Second * time.Duration(l.number("remote_executor.lease_seconds", written.LeaseSeconds, 60, 2, 600)),
	}
	if (r.CertFile == "") != (r.KeyFile == "") {
		l.fail("remote_executor.tls_cert_file", "and tls_key_file go together; set both, or neither for a certificate that minion makes")
	}
	if host, port, _ := net.SplitHostPort(r.Listen); written.URL != "" {
		r.URL = l.orchestratorURL("remote_executor.url", written.URL)
	} else if host != "" && port != "0" && !net.ParseIP(host).IsUnspecified() {
		r.URL = "https://" + r.Listen
	}
	if written.ExecutorID+written.Token+written.TokenFile != "" {
		r.Workers = append(r.Workers, l.profile("remote_executor", "executor_id", fileProfile{Name: written.ExecutorID, Token: written.Token, TokenFile: written.TokenFile}, c))
	}
	for i, each := range f.Workers {
		p := l.profile(element("workers", i), "name", each, c)
		if slices.ContainsFunc(r.Workers, func(other Profile) bool { return strings.EqualFold(other.Name, p.Name) }) {
			l.fail(p.key+".name", "is that of an earlier worker; give each its own")
		}
		r.Workers = append(r.Workers, p)
	}
	if l.written["fleet"] {
		if r.Fleet = l.fleet(f.Fleet, c); r.URL == "" {
			l.fail("remote_executor.url", "is missing; the fleet's workers must be told the address at which they reach this host")
		}
	}
	l.warnOfUnserved(r, c)
	return r
}

func (l *loader) warnOfUnserved(r Remote, c *Config) {
	profiles := r.Workers
	if r.Fleet != nil {
		profiles = append(slices.Clip(profiles), r.Fleet.Profile)
	}
	for i, listed := range c.Repositories {
		var unserved []string
		for _, command := range slices.Sorted(maps.Keys(listed.Commands)) {
			asked := &request.Request{Repository: request.Repository{ID: listed.RepositoryID}, Command: command}
			if !r.Local && !slices.ContainsFunc(profiles, func(p Profile) bool { return p.Allows(asked) }) {
				unserved = append(unserved, command)
			}
		}
		if unserved != nil {
			l.warn(element("repositories", i)+".actions", "has commands that no worker may run, so their jobs will wait: %s", strings.Join(unserved, ", "))
		}
	}
}

func (l *loader) orchestratorURL(key, address string) string {
	if address == "" {
		l.fail(key, `is missing; set it to the orchestrator's address, such as "https://minion.example.com:8443"`)
		return ""
	} else if !strings.HasPrefix(strings.TrimSpace(address), "https://") {
		l.fail(key, `must start with https://, such as "https://minion.example.com:8443"`)
		return ""
	}
	return l.endpoint(key, address, false)
}

var workerPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

func (l *loader) profile(key, nameKey string, f fileProfile, c *Config) Profile {
	p := Profile{
		Name: f.Name, key: key, names: f.Repositories, Token: l.secret(key+".token", f.Token, f.TokenFile),
		Capacity: int(l.number(key+".capacity", f.Capacity, 1, 1, 1024)),
	}
	if !workerPattern.MatchString(p.Name) {
		l.fail(key+"."+nameKey, "must be one word of letters, digits and . _ -")
	}
	if err := CheckToken(strings.TrimSpace(f.Token)); f.Token != "" && err != nil {
		l.fail(key+".token", "%v", err)
	}
	if f.Repositories != nil {
		p.Repositories = []int64{}
	}
	for i, name := range f.Repositories {
		at := slices.IndexFunc(c.Repositories, func(r Repository) bool { return strings.EqualFold(r.Name, strings.TrimSpace(name)) })
		if at < 0 {
			l.fail(element(key+".repositories", i), "names %q, which is not under [[repositories]]; list it there, which pins its ID", name)
			continue
		}
		p.Repositories = append(p.Repositories, c.Repositories[at].RepositoryID)
	}
	if f.Actions != nil {
		p.Commands = slices.AppendSeq([]string{}, maps.Keys(l.actions(key+".actions", f.Actions, c.Commands)))
		slices.Sort(p.Commands)
	}
	return p
}

func (l *loader) fleet(f fileFleet, c *Config) *Fleet {
	fleet := &Fleet{
		Profile:  l.profile("fleet", "", fileProfile{Name: "fleet", Repositories: f.Repositories, Actions: f.Actions, Capacity: f.Capacity}, c),
		Command:  slices.Clone(l.step("fleet", "", fileStep{Command: f.Command}).Command),
		Template: l.place(f.Template), ConnectTimeout: cmp.Or(f.ConnectTimeout, 5*time.Minute),
	}
	fleet.Capacity = int(cmp.Or(f.Capacity, 10))
	if len(fleet.Command) > 0 {
		fleet.Command[0] = l.program(fleet.Command[0])
	}
	if fleet.Template == "" {
		l.fail("fleet.template", "is missing; name the file that the command is fed, such as packaging/kubernetes/job.yaml")
	}
	return fleet
}
