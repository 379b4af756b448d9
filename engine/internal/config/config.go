// Package config turns the operator's file, TOML or JSON, into a checked value
// that is never changed afterwards. It reads no secret until one is asked for.
package config

import (
	"cmp"
	"path/filepath"
	"slices"
	"time"

	"github.com/minion-appliance/minion/engine/internal/budget"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/skill"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/sandbox"
)

// A Config is a loaded file, with defaults filled in and paths made absolute.
type Config struct {
	File string
	// Warnings name the keys that have no effect.
	Warnings []string

	BotLogin  string
	StateDir  string
	WorkDir   string
	AgentsDir string
	StartAt   time.Time // zero for the present

	PollInterval      time.Duration // the least; GitHub asks for its own
	MaxConcurrentJobs int
	MaxOpenJobs       int
	MaxRuntime        time.Duration
	Inactivity        time.Duration
	PublicationGrace  time.Duration
	MaxContextBytes   int
	MaxDiffBytes      int
	Budget            budget.Terms

	GitHub    GitHub
	Webhook   Webhook
	Remote    Remote
	Admin     Admin
	Retention Retention
	// InvitationOwners are those whose repositories the bot joins when it is invited.
	InvitationOwners []request.Account
	// InvitationActions are the commands that such a repository accepts.
	InvitationActions map[string]request.Permission
	Main              Role
	Rounds            Rounds
	Providers         map[modelapi.Provider]Provider
	Sandbox           Sandbox
	Commands          map[string]Command
	AlwaysOnSkills    []string
	Repositories      []Repository
	Policies          []Policy
	// ApprovedModels are those that a policy may pick for the main role.
	ApprovedModels []Role

	lines  map[string]int // where each key that has a value is written
	edits  Edits
	runDir string // holds the records of local runs, in place of StateDir
}

// GitHub says where GitHub is and how to sign in.
type GitHub struct {
	APIURL string // ends in a slash
	Token  Secret
}

// A Webhook is where GitHub can hint that something has been posted.
type Webhook struct {
	Listen string // empty for nowhere
	Secret Secret
}

// Retention bounds the private records of settled jobs.
type Retention struct {
	Age   time.Duration
	Bytes int64
}

// Inner says whether the CLI's own sandbox is used inside ours.
type Inner string

// The choices for [Inner].
const (
	InnerAuto Inner = "auto"
	InnerOn   Inner = "on"
	InnerOff  Inner = "off"
)

// Sandbox holds what the operator adds to every sandbox, and its limits.
type Sandbox struct {
	Inner         Inner
	User          string
	ReadOnlyPaths []string
	Path          []string
	Env           []string // KEY=value
	Limits        sandbox.Limits
}

// A Repository is one that the bot serves.
type Repository struct {
	Name string
	request.Rule
	Setup      *job.Check // nil for none
	AllowHosts []string   // each as host:port
	Checks     []job.Check
	// CleanReviews is negative if the repository leaves it to the others.
	CleanReviews                         int
	AllowWorkflowChanges, AssumeForkSafe bool
	// Accounts are the rule's actors, with their logins.
	Accounts []request.Account
	Origin   Origin
	Review   job.ReviewTerms
}

// RecordsDir holds the store, and all else that jobs leave.
func (c *Config) RecordsDir() string { return cmp.Or(c.runDir, c.StateDir) }

// StoreDir is where the store lives.
func (c *Config) StoreDir() string { return filepath.Join(c.RecordsDir(), "store") }

// MirrorsDir is where the repositories' mirrors are.
func (c *Config) MirrorsDir() string { return filepath.Join(c.RecordsDir(), "mirrors") }

// ReportsDir is where the reports of security audits are kept.
func (c *Config) ReportsDir() string { return filepath.Join(c.RecordsDir(), "audits") }

// TranscriptsDir is where the main models' conversations are kept.
func (c *Config) TranscriptsDir() string { return filepath.Join(c.RecordsDir(), "conversations") }

// Skills is where installed skills live.
func (c *Config) Skills() skill.Library { return skill.Library(filepath.Join(c.StateDir, "skills")) }

// Secrets lists every secret that the file can name.
func (c *Config) Secrets() []Secret {
	secrets := []Secret{c.GitHub.Token, c.Webhook.Secret}
	for _, account := range c.KnownAccounts() {
		secrets = append(secrets, account.Key)
	}
	for _, worker := range c.Remote.Workers {
		secrets = append(secrets, worker.Token)
	}
	return append(secrets, c.Admin.Secrets()...)
}

// PrivatePaths lists what no sandbox may be shown.
func (c *Config) PrivatePaths() []string {
	paths := []string{c.File, c.StateDir, c.WorkDir}
	for _, key := range []string{c.Remote.KeyFile, c.Admin.KeyFile, c.runDir, c.Main.Account.FoundIn, c.Rounds.Critic.Account.FoundIn} {
		if key != "" {
			paths = append(paths, key)
		}
	}
	for _, secret := range c.Secrets() {
		if secret.file != "" && !slices.Contains(paths, secret.file) {
			paths = append(paths, secret.file)
		}
	}
	return paths
}
