package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// A Setting is one key's value in force. Its JSON is public.
type Setting struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value"`
	// Source is "file", "default", "environment", "invitation" or "dashboard".
	Source string `json:"source"`
	// Where says more: a file and line, or a variable.
	Where string `json:"where,omitempty"`
}

// masked stands for the value of a secret.
const masked = "********"

// A sheet collects the settings below one key.
type sheet struct {
	*Config
	prefix string
	rows   *[]Setting
}

func (s sheet) below(key string) sheet { return sheet{s.Config, s.prefix + key + ".", s.rows} }

// put adds a setting. others are the whole keys that it may be taken from instead.
func put[T any](s sheet, key string, value T, others ...string) {
	encoded, _ := json.Marshal(value) // it has come out of a file
	row := Setting{Key: s.prefix + key, Value: encoded, Source: "default"}
	for _, written := range append([]string{row.Key}, others...) {
		if line, ok := s.lines[written]; ok {
			row.Source, row.Where = "file", fmt.Sprintf("%s:%d", s.File, line)
			break
		}
	}
	*s.rows = append(*s.rows, row)
}

func list[T any](values []T) []T { return append([]T{}, values...) }

// Settings lists every value in force. It opens no secret's file.
func (c *Config) Settings() (rows []Setting) {
	s := sheet{c, "", &rows}
	put(s, "bot_login", c.BotLogin)
	put(s, "state_dir", c.StateDir, "state_path")
	put(s, "work_root", c.WorkDir)
	put(s, "agents_dir", c.AgentsDir)
	if c.StartAt.IsZero() {
		put(s, "start_at", "")
	} else {
		put(s, "start_at", c.StartAt)
	}
	put(s, "poll_interval_seconds", c.PollInterval.Seconds())
	put(s, "max_concurrent_jobs", c.MaxConcurrentJobs)
	put(s, "max_open_jobs", c.MaxOpenJobs)
	put(s, "max_runtime_minutes", c.MaxRuntime.Minutes(), "job_timeout_minutes")
	put(s, "inactivity_timeout_minutes", c.Inactivity.Minutes())
	put(s, "publication_grace_seconds", c.PublicationGrace.Seconds())
	put(s, "max_github_context_bytes", c.MaxContextBytes)
	put(s, "max_diff_bytes", c.MaxDiffBytes)
	put(s, "always_on_skills", list(c.AlwaysOnSkills))
	s.accounts("invitation_owners", "invitation_owner_ids", c.InvitationOwners)
	put(s, "invitation_actions", list(slices.Sorted(maps.Keys(c.InvitationActions))))
	put(s, "github.api_url", c.GitHub.APIURL)
	s.secret(c.GitHub.Token)
	put(s, "webhook.listen", c.Webhook.Listen)
	s.secret(c.Webhook.Secret)
	put(s, "retention.days", c.Retention.Age.Hours()/24)
	put(s, "retention.max_mib", c.Retention.Bytes>>20)
	s.budget()
	s.below("admin").admin()
	s.remote()
	s.models()
	s.rounds()
	s.below("sandbox").sandbox()
	for _, name := range slices.Sorted(maps.Keys(c.Commands)) {
		s.below("commands." + name).command(c.Commands[name])
	}
	for _, name := range slices.Sorted(maps.Keys(defaultCommands)) {
		if _, enabled := c.Commands[name]; !enabled {
			put(s, "commands."+name+".enabled", false)
		}
	}
	for i, p := range c.Policies {
		s := s.below(element("policies", i))
		put(s, "module", p.Module)
		put(s, "name", p.Name)
		put(s, "sha256", p.SHA256)
		put(s, "fuel", p.Fuel)
		put(s, "memory_mib", p.MemoryMiB)
		put(s, "settings", p.Settings)
	}
	for i, r := range c.Repositories {
		s.below(element("repositories", i)).repository(r)
	}
	return rows
}

// Layered marks the settings that differ from those below as coming from a source.
func Layered(below, settings []Setting, source string) []Setting {
	known := map[string]Setting{}
	for _, s := range below {
		known[s.Key] = s
	}
	for i, s := range settings {
		if was, ok := known[s.Key]; ok && bytes.Equal(was.Value, s.Value) {
			settings[i] = was
		} else {
			settings[i].Source, settings[i].Where = source, ""
		}
	}
	return settings
}

func (s sheet) secret(secret Secret) {
	s.prefix = ""
	variable := slices.IndexFunc(secret.variables, isExported)
	switch {
	case secret.file != "":
		put(s, secret.key+"_file", secret.file)
	case secret.inline != "":
		put(s, secret.key, masked)
	case variable >= 0:
		*s.rows = append(*s.rows, Setting{secret.key, json.RawMessage(strconv.Quote(masked)), "environment", "$" + secret.variables[variable]})
	case secret.ghHost != "":
		*s.rows = append(*s.rows, Setting{secret.key, json.RawMessage(`""`), "default", "`gh auth token` is tried"})
	default:
		put(s, secret.key, "")
	}
}

func (s sheet) accounts(key, idsKey string, accounts []request.Account) {
	logins, ids := []string{}, []int64{}
	for _, a := range accounts {
		logins, ids = append(logins, a.Login), append(ids, a.ID)
	}
	put(s, key, logins)
	put(s, idsKey, ids)
}

func (s sheet) remote() {
	r := s.Remote
	if put(s, "remote_executor.listen", r.Listen); r.Listen == "" {
		return
	}
	put(s, "remote_executor.url", r.URL)
	put(s, "remote_executor.tls_cert_file", r.CertFile)
	put(s, "remote_executor.tls_key_file", r.KeyFile)
	put(s, "remote_executor.lease_seconds", r.Lease.Seconds())
	put(s, "remote_executor.keep_local", r.Local)
	for _, p := range r.Workers {
		if s.secret(p.Token); p.key == "remote_executor" {
			put(s.below(p.key), "executor_id", p.Name)
			continue
		}
		put(s.below(p.key), "name", p.Name)
		s.profile(p)
	}
	if r.Fleet != nil {
		put(s, "fleet.command", r.Fleet.Command)
		put(s, "fleet.template", r.Fleet.Template)
		put(s, "fleet.connect_timeout", r.Fleet.ConnectTimeout.String())
		s.profile(r.Fleet.Profile)
	}
}

func (s sheet) profile(p Profile) {
	s = s.below(p.key)
	put(s, "repositories", p.names)
	put(s, "actions", p.Commands)
	put(s, "capacity", p.Capacity)
}

func (s sheet) models() {
	put(s, "main", s.Main.Provider)
	put(s, "adversarial", s.Rounds.Critic.Provider)
	s.below("main_settings").role(s.Main, s.Main.Account.Owner != "")
	if critic := s.Rounds.Critic; critic.Provider != "" {
		s.below("critic_settings").role(critic, critic.Account.Owner != "")
	}
	for _, name := range modelapi.Providers {
		p, s := s.Providers[name], s.below(string(name))
		s.role(p.Defaults, true)
		put(s, "command", p.Command)
		put(s, "allow_fields", list(p.AllowFields))
		put(s, "allow_kinds", list(p.AllowKinds))
	}
	s.choices("approved_models", s.ApprovedModels)
}

func (s sheet) choices(key string, roles []Role) {
	for i, r := range roles {
		s := s.below(element(key, i))
		put(s, "model", r.Model)
		put(s, "effort", r.Effort)
	}
}

func (s sheet) role(r Role, withAccount bool) {
	provider := string(r.Provider) + "."
	put(s, "model", r.Model, provider+"model")
	put(s, "effort", r.Effort, provider+"effort", provider+"reasoning_effort")
	put(s, "unlisted_model", r.Unlisted, provider+"unlisted_model")
	if withAccount && r.Account.Login {
		put(s, "auth", "login")
	} else if withAccount {
		put(s, "auth", "api_key")
		put(s, "base_url", r.Account.BaseURL, provider+"base_url")
		s.secret(r.Account.Key)
		headers := map[string]string{}
		for name := range r.Account.Headers {
			headers[name] = masked // it may be a gateway's token
		}
		put(s, "headers", headers)
	}
}

func (s sheet) rounds() {
	r := s.Rounds
	put(s, "critic_stopping.max_rounds", r.Max)
	put(s, "critic_stopping.nonblocking_after_round", r.NonblockingAfter)
	put(s, "critic_stopping.consecutive_no_blocker_rounds", r.Streak)
	put(s, "clean_reviews", r.cleanReviews)
	s.below("dashboard").edits()
	put(s, "max_fix_files", r.MaxFixFiles)
	put(s, "max_fix_bytes", r.MaxFixBytes)
	for i, requester := range r.requesters {
		s := s.below(element("requesters", i))
		put(s, "id", requester.id)
		put(s, "clean_reviews", requester.cleanReviews, "clean_reviews")
	}
}

func (s sheet) sandbox() {
	b := s.Sandbox
	put(s, "inner", b.Inner)
	put(s, "user", b.User)
	put(s, "read_only_paths", list(b.ReadOnlyPaths))
	put(s, "path", list(b.Path))
	env := map[string]string{}
	for _, variable := range b.Env {
		name, _, _ := strings.Cut(variable, "=")
		env[name] = masked // it may be a registry's token
	}
	put(s, "env", env)
	put(s, "memory_mib", b.Limits.Memory>>20)
	put(s, "processes", b.Limits.Processes)
	put(s, "disk_mib", b.Limits.Disk>>20)
}

func (s sheet) repository(r Repository) {
	put(s, "name", r.Name)
	put(s, "id", r.RepositoryID)
	put(s, "owner_id", r.OwnerID)
	put(s, "actions", list(slices.Sorted(maps.Keys(r.Commands))))
	s.accounts("allowed_actors", "allowed_actor_ids", r.Accounts)
	put(s, "deny_all_actors", r.DenyAll)
	put(s, "allow_workflow_changes", r.AllowWorkflowChanges)
	put(s, "assume_fork_safe", r.AssumeForkSafe)
	put(s, "allow_hosts", list(r.AllowHosts))
	put(s, "min_severity", cmp.Or(r.Review.MinSeverity, "low"))
	put(s, "max_comments", r.Review.MaxComments)
	put(s, "ignore_paths", list(r.Review.IgnorePaths))
	if r.CleanReviews >= 0 {
		put(s, "clean_reviews", r.CleanReviews)
	}
	if r.Setup != nil {
		s.below("setup").step(*r.Setup)
	}
	for i, check := range r.Checks {
		s := s.below(element("checks", i))
		put(s, "id", check.ID)
		s.step(check)
	}
}

func (s sheet) step(check job.Check) {
	put(s, "command", check.Command)
	put(s, "cwd", check.Dir)
	put(s, "timeout", check.Timeout.String())
}
