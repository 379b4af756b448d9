package config

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/skill"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/sandbox"
)

// DefaultAPIURL is github.com's.
const DefaultAPIURL = "https://api.github.com/"

var (
	loginPattern    = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,99}(\[bot\])?$`)
	variablePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// build checks the values of a decoded file and fills in the defaults.
func (l *loader) build(f file) *Config {
	runtimeKey := "max_runtime_minutes"
	if f.MaxRuntimeMinutes == 0 {
		runtimeKey, f.MaxRuntimeMinutes = "job_timeout_minutes", f.JobTimeoutMinutes
	}
	c := &Config{
		File:              l.path,
		AgentsDir:         l.place(cmp.Or(f.AgentsDir, "agents")),
		StateDir:          l.stateDir(f),
		StartAt:           f.StartAt,
		PollInterval:      time.Second * time.Duration(l.number("poll_interval_seconds", f.PollIntervalSeconds, 0, 0, 3600)),
		MaxDiffBytes:      int(l.number("max_diff_bytes", f.MaxDiffBytes, 1<<20, 0, 1<<20)),
		MaxConcurrentJobs: int(l.number("max_concurrent_jobs", f.MaxConcurrentJobs, 2, 1, 1024)),
		MaxOpenJobs:       int(l.number("max_open_jobs", f.MaxOpenJobs, 1000, 1, 10_000)),
		InvitationOwners:  l.pinned("invitation_owners", f.InvitationOwners, "invitation_owner_ids", f.InvitationOwnerIDs),
		Webhook:           l.webhook(f.Webhook),
		Retention: Retention{
			Age:   24 * time.Hour * time.Duration(l.number("retention.days", f.Retention.Days, 30, 1, 36_500)),
			Bytes: l.number("retention.max_mib", f.Retention.MaxMiB, 4<<10, 1, 1<<30) << 20,
		},
		MaxRuntime:       time.Minute * time.Duration(l.number(runtimeKey, f.MaxRuntimeMinutes, 240, 1, 1440)),
		Inactivity:       time.Minute * time.Duration(l.number("inactivity_timeout_minutes", f.InactivityTimeoutMinutes, 10, 1, 240)),
		PublicationGrace: time.Second * time.Duration(l.number("publication_grace_seconds", f.PublicationGraceSeconds, 120, 1, 3600)),
		MaxContextBytes:  int(l.number("max_github_context_bytes", f.MaxGitHubContextBytes, 1<<20, 1, 64<<20)),
		Budget:           l.budget(f.Budget, f.Prices),
		GitHub:           l.github(f.GitHub),
		AlwaysOnSkills:   l.skills(f.AlwaysOnSkills, skill.AlwaysOn),
	}
	if f.BotLogin != "" || len(f.Repositories)+len(f.InvitationOwners) > 0 { // local runs need none
		c.BotLogin = l.login("bot_login", f.BotLogin)
	}
	c.Commands = l.commands(f.Commands, c.AgentsDir)
	c.InvitationActions = l.invitationActions(f.InvitationActions, c.Commands)
	c.Providers = map[modelapi.Provider]Provider{
		modelapi.Codex:  l.provider(modelapi.Codex, f.Codex),
		modelapi.Claude: l.provider(modelapi.Claude, f.Claude),
	}
	c.Main = l.role(job.Main, "main", cmp.Or(f.Main, string(modelapi.Codex)), f.MainSettings, c.Providers)
	c.WorkDir = cmp.Or(l.place(f.WorkRoot), filepath.Join(c.StateDir, "work"))
	c.Repositories = l.repositories(f.Repositories, c.Commands)
	c.Rounds = l.rounds(f, c.Providers)
	c.Policies, c.ApprovedModels = l.policies(f.Policies), l.models("approved_models", f.ApprovedModels, c.Main)
	c.Admin = l.admin(f.Admin, c)
	c.Remote = l.remote(f, c)
	c.Sandbox = l.sandbox(f.Sandbox, c.PrivatePaths())
	l.yieldToLogins(c)
	return c
}

// zeroMeansDefault lists the keys for which older files write 0 to mean "not set".
var zeroMeansDefault = []string{
	"max_runtime_minutes", "job_timeout_minutes", "inactivity_timeout_minutes", "publication_grace_seconds", "max_github_context_bytes",
	"critic_stopping.max_rounds",
}

func (l *loader) number(key string, value, fallback, least, most int64) int64 {
	if value == 0 && (!l.written[key] || slices.Contains(zeroMeansDefault, key)) {
		return fallback
	}
	if value < least || value > most {
		l.fail(key, "must be from %d to %d", least, most)
	}
	return value
}

func choice[T ~string](l *loader, key, value string, choices ...T) T {
	chosen := T(strings.ToLower(value))
	if !slices.Contains(choices, chosen) {
		l.fail(key, "cannot be %q; choose one of %s", value, strings.Trim(fmt.Sprintf("%q", choices), "[]"))
	}
	return chosen
}

func (l *loader) login(key, login string) string {
	login = strings.TrimPrefix(strings.TrimSpace(login), "@")
	if !loginPattern.MatchString(login) {
		l.fail(key, "must be the login of a GitHub account")
	}
	return login
}

// place makes a path absolute, starting at the file's folder.
func (l *loader) place(path string) string {
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	switch {
	case path == "":
		return ""
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	}
	return filepath.Join(filepath.Dir(l.path), path)
}

func (l *loader) stateDir(f file) string {
	if f.StatePath == "" {
		return l.place(cmp.Or(f.StateDir, "var"))
	}
	dir := cmp.Or(l.place(f.StateDir), filepath.Dir(l.place(f.StatePath)))
	l.warn("state_path", "names a file that is not read; the state is kept in %s", dir)
	return dir
}

// endpoint checks a URL that is sent a secret, unless it is keyless.
func (l *loader) endpoint(key, address string, keyless bool) string {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Host == "" || (u.Scheme != "https" && u.Scheme != "http") || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		l.fail(key, "must be a URL that starts with https://, with no user name or query")
		return ""
	}
	if isUnencrypted(u.String()) && keyless {
		l.warn(key, "sends your source unencrypted; use https://")
	} else if isUnencrypted(u.String()) {
		l.fail(key, "would send the token unencrypted; use https://")
	}
	return strings.TrimSuffix(u.String(), "/")
}

// isUnencrypted reports whether a URL leaves this host by plain HTTP.
func isUnencrypted(address string) bool {
	u, err := url.Parse(strings.TrimSpace(address))
	return err == nil && u.Scheme == "http" &&
		!strings.EqualFold(u.Hostname(), "localhost") && !net.ParseIP(u.Hostname()).IsLoopback()
}

// hostOf returns a URL's host and port in one spelling, or "" if it has none.
func hostOf(address string) string {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil {
		return ""
	}
	return strings.TrimSuffix(strings.ToLower(u.Host), ":443")
}

// github gives each variable to the hosts that gh uses it for.
func (l *loader) github(f fileGitHub) GitHub {
	api := l.endpoint("github.api_url", cmp.Or(f.APIURL, DefaultAPIURL), false) + "/"
	token := l.secret("github.token", f.Token, f.TokenFile, "GH_TOKEN", "GITHUB_TOKEN")
	token.ghHost = strings.TrimPrefix(hostOf(api), "api.")
	if token.ghHost != "github.com" && !strings.HasSuffix(token.ghHost, ".ghe.com") {
		token.variables, token.withheld = []string{"GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"}, token.variables
	}
	return GitHub{APIURL: api, Token: token}
}

func (l *loader) webhook(f fileWebhook) Webhook {
	w := Webhook{Secret: l.secret("webhook.secret", f.Secret, f.SecretFile, "MINION_WEBHOOK_SECRET")}
	if f != (fileWebhook{}) {
		w.Listen = l.address("webhook.listen", f.Listen)
	}
	return w
}

// address checks one to listen on.
func (l *loader) address(key, address string) string {
	address = strings.TrimSpace(address)
	_, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		l.fail(key, `must be an address and a port, such as "127.0.0.1:8443"`)
	}
	return address
}

// program leaves a bare name to be looked up on PATH.
func (l *loader) program(name string) string {
	if strings.ContainsAny(name, `/\`) {
		return l.place(name)
	}
	return name
}

func (l *loader) secret(key, inline, file string, variables ...string) Secret {
	if inline != "" && file != "" {
		l.fail(key+"_file", "and %s are both set; remove one", key)
	}
	return Secret{key: key, inline: inline, file: l.place(file), variables: variables}
}

// reservedPaths are places that a sandbox has its own version of, or that lead out of it.
var reservedPaths = []string{"/proc", "/sys", "/dev", "/run/minion", "/opt/minion", "/checkout", sandbox.Home}

// DefaultSandboxLimits hold where [sandbox] sets none.
var DefaultSandboxLimits = sandbox.Limits{Memory: 4 << 30, Processes: 1024, Disk: 10 << 30}

func (l *loader) sandbox(f fileSandbox, private []string) Sandbox {
	usual := DefaultSandboxLimits
	s := Sandbox{
		Inner: choice(l, "sandbox.inner", cmp.Or(f.Inner, string(InnerAuto)), InnerAuto, InnerOn, InnerOff),
		User:  f.User,
		Limits: sandbox.Limits{
			Memory:    l.number("sandbox.memory_mib", f.MemoryMiB, usual.Memory>>20, 512, 1<<22) << 20,
			Processes: int(l.number("sandbox.processes", f.Processes, int64(usual.Processes), 128, 1<<20)),
			Disk:      l.number("sandbox.disk_mib", f.DiskMiB, usual.Disk>>20, 128, 1<<24) << 20,
		},
	}
	for i, path := range f.ReadOnlyPaths {
		key, path := element("sandbox.read_only_paths", i), l.place(path)
		if path == "" || path == sandbox.Temp || path == "/etc" || slices.ContainsFunc(reservedPaths, func(r string) bool { return sandbox.Overlaps(path, r) }) {
			l.fail(key, "cannot be %q, which a sandbox has its own version of; name the toolchain's folder", path)
		} else if at := slices.IndexFunc(private, func(p string) bool { return sandbox.Overlaps(path, p) }); at >= 0 {
			l.fail(key, "would show %s to the model; name a narrower folder, or move that", private[at])
		}
		s.ReadOnlyPaths = append(s.ReadOnlyPaths, path)
	}
	for i, dir := range f.Path {
		if dir == "" || strings.Contains(dir, ":") {
			l.fail(element("sandbox.path", i), "must be one folder")
		}
		s.Path = append(s.Path, l.place(dir))
	}
	for _, name := range slices.Sorted(maps.Keys(f.Env)) {
		if key := "sandbox.env." + name; !variablePattern.MatchString(name) || strings.Contains(f.Env[name], "\x00") {
			l.fail(key, "is not a valid environment variable")
		} else if name == "PATH" || name == "HOME" || name == "TMPDIR" {
			l.fail(key, "is set by minion; use sandbox.path to add to PATH")
		}
		s.Env = append(s.Env, name+"="+f.Env[name])
	}
	return s
}
