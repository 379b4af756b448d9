package config

import (
	"encoding/json"
	"time"
)

// file is the configuration as it is written. The `key` tags are its public
// names. A field of the type unused is accepted with a warning.
type file struct {
	BotLogin                 string           `key:"bot_login"`
	StateDir                 string           `key:"state_dir"`
	AgentsDir                string           `key:"agents_dir"`
	StatePath                string           `key:"state_path"`
	WorkRoot                 string           `key:"work_root"`
	StartAt                  time.Time        `key:"start_at"`
	Main                     string           `key:"main"`
	MainSettings             fileRoleSettings `key:"main_settings"`
	PollIntervalSeconds      int64            `key:"poll_interval_seconds"`
	MaxConcurrentJobs        int64            `key:"max_concurrent_jobs"`
	MaxRuntimeMinutes        int64            `key:"max_runtime_minutes"`
	JobTimeoutMinutes        int64            `key:"job_timeout_minutes"`
	InactivityTimeoutMinutes int64            `key:"inactivity_timeout_minutes"`
	PublicationGraceSeconds  int64            `key:"publication_grace_seconds"`
	MaxGitHubContextBytes    int64            `key:"max_github_context_bytes"`
	MaxDiffBytes             int64            `key:"max_diff_bytes"`

	GitHub         fileGitHub             `key:"github"`
	Codex          fileProvider           `key:"codex"`
	Claude         fileProvider           `key:"claude"`
	Budget         fileBudget             `key:"budget"`
	Sandbox        fileSandbox            `key:"sandbox"`
	Commands       map[string]fileCommand `key:"commands"`
	AlwaysOnSkills []string               `key:"always_on_skills"`
	Repositories   []fileRepository       `key:"repositories"`
	Policies       []filePolicy           `key:"policies"`
	ApprovedModels []fileRole             `key:"approved_models"`

	MaxOpenJobs        int64         `key:"max_open_jobs"`
	InvitationOwners   []string      `key:"invitation_owners"`
	InvitationActions  []string      `key:"invitation_actions"`
	InvitationOwnerIDs pins          `key:"invitation_owner_ids"`
	Webhook            fileWebhook   `key:"webhook"`
	Retention          fileRetention `key:"retention"`

	RemoteExecutor fileRemote    `key:"remote_executor"`
	Workers        []fileProfile `key:"workers"`
	Fleet          fileFleet     `key:"fleet"`

	Adversarial    string           `key:"adversarial"`
	CriticSettings fileRoleSettings `key:"critic_settings"`
	CriticStopping fileStopping     `key:"critic_stopping"`
	CleanReviews   int64            `key:"clean_reviews"`
	Requesters     []fileRequester  `key:"requesters"`
	MaxFixFiles    int64            `key:"max_fix_files"`
	MaxFixBytes    int64            `key:"max_fix_bytes"`

	Prices []filePrice `key:"prices"`
	Admin  fileAdmin   `key:"admin"`

	WorkRootMaxBytes unused `key:"work_root_max_bytes" why:"sandbox.disk_mib bounds each job"`
}

type fileRole struct {
	Model  string `key:"model"`
	Effort string `key:"effort"`
}

type fileRoleSettings struct {
	Model         string `key:"model"`
	Effort        string `key:"effort"`
	UnlistedModel bool   `key:"unlisted_model"`
	Auth          string `key:"auth"`
	APIKey        string `key:"api_key"`
	APIKeyFile    string `key:"api_key_file"`
	BaseURL       string `key:"base_url"`

	Headers map[string]string `key:"headers"`
}

type fileGitHub struct {
	APIURL    string `key:"api_url"`
	Token     string `key:"token"`
	TokenFile string `key:"token_file"`
}

type fileProvider struct {
	Auth            string   `key:"auth"`
	APIKey          string   `key:"api_key"`
	APIKeyFile      string   `key:"api_key_file"`
	Model           string   `key:"model"`
	Effort          string   `key:"effort"`
	ReasoningEffort string   `key:"reasoning_effort"`
	UnlistedModel   bool     `key:"unlisted_model"`
	BaseURL         string   `key:"base_url"`
	Command         string   `key:"command"`
	AllowFields     []string `key:"allow_fields"`
	AllowKinds      []string `key:"allow_kinds"`

	Headers map[string]string `key:"headers"`

	AllowAllUnixSockets unused `key:"allow_all_unix_sockets" why:"a sandbox sees no socket of the host"`
}

type fileRemote struct {
	Listen       string `key:"listen"`
	URL          string `key:"url"`
	CertFile     string `key:"tls_cert_file"`
	KeyFile      string `key:"tls_key_file"`
	LeaseSeconds int64  `key:"lease_seconds"`
	KeepLocal    bool   `key:"keep_local"`
	// These make one worker, in place of an entry in workers.
	ExecutorID string `key:"executor_id"`
	Token      string `key:"token"`
	TokenFile  string `key:"token_file"`
}

type fileProfile struct {
	Name         string   `key:"name"`
	Token        string   `key:"token"`
	TokenFile    string   `key:"token_file"`
	Repositories []string `key:"repositories"`
	Actions      []string `key:"actions"`
	Capacity     int64    `key:"capacity"`
}

type fileFleet struct {
	Command        []string      `key:"command"`
	Template       string        `key:"template"`
	ConnectTimeout time.Duration `key:"connect_timeout"`
	Repositories   []string      `key:"repositories"`
	Actions        []string      `key:"actions"`
	Capacity       int64         `key:"capacity"`
}

type fileWebhook struct {
	Listen     string `key:"listen"`
	Secret     string `key:"secret"`
	SecretFile string `key:"secret_file"`
}

type fileRetention struct {
	Days   int64 `key:"days"`
	MaxMiB int64 `key:"max_mib"`
}

type fileBudget struct {
	JobTokens           int64   `key:"job_tokens"`
	JobCost             float64 `key:"job_cost"`
	JobTurns            int64   `key:"job_turns"`
	RequesterHourlyJobs int64   `key:"requester_hourly_jobs"`
	RequesterTokens     int64   `key:"requester_daily_tokens"`
	RequesterCost       float64 `key:"requester_daily_cost"`
	RepositoryTokens    int64   `key:"repository_daily_tokens"`
	RepositoryCost      float64 `key:"repository_daily_cost"`
	DailyTokens         int64   `key:"daily_tokens"`
	DailyCost           float64 `key:"daily_cost"`
	Currency            string  `key:"currency"`
}

type filePrice struct {
	Model         string  `key:"model"`
	Input         float64 `key:"input"`
	CachedInput   float64 `key:"cached_input"`
	CacheCreation float64 `key:"cache_creation"`
	Output        float64 `key:"output"`

	LongInputFactor  float64 `key:"long_context_input_factor"`
	LongOutputFactor float64 `key:"long_context_output_factor"`
}

type fileAdmin struct {
	Listen           string              `key:"listen"`
	URL              string              `key:"url"`
	CertFile         string              `key:"tls_cert_file"`
	KeyFile          string              `key:"tls_key_file"`
	Administrators   []fileAdministrator `key:"administrators"`
	GitHub           fileOAuth           `key:"github_oauth"`
	GitLab           fileOAuth           `key:"gitlab_oauth"`
	Choices          fileChoices         `key:"user_model_choices"`
	MetricsToken     string              `key:"metrics_token"`
	MetricsTokenFile string              `key:"metrics_token_file"`
}

type fileAdministrator struct {
	Username         string `key:"username"`
	PasswordHash     string `key:"password_hash"`
	PasswordHashFile string `key:"password_hash_file"`
}

type fileOAuth struct {
	ClientID         string `key:"client_id"`
	ClientSecret     string `key:"client_secret"`
	ClientSecretFile string `key:"client_secret_file"`
	RedirectURL      string `key:"redirect_url"`
	BaseURL          string `key:"base_url"`
}

type fileChoices struct {
	Main   []fileRole `key:"main"`
	Critic []fileRole `key:"critic"`
}

type fileSandbox struct {
	Inner         string            `key:"inner"`
	User          string            `key:"user"`
	ReadOnlyPaths []string          `key:"read_only_paths"`
	Path          []string          `key:"path"`
	Env           map[string]string `key:"env"`
	MemoryMiB     int64             `key:"memory_mib"`
	Processes     int64             `key:"processes"`
	DiskMiB       int64             `key:"disk_mib"`
}

type fileCommand struct {
	Enabled       bool                  `key:"enabled"`
	Action        string                `key:"action"`
	Skills        []string              `key:"skills"`
	MinPermission string                `key:"min_permission"`
	Agent         string                `key:"agent"`
	Params        json.RawMessage       `key:"params"`
	Retrospective bool                  `key:"retrospective"`
	GitHubTools   bool                  `key:"github_tools"`
	Servers       map[string]fileServer `key:"mcp_servers"`
}

type fileServer struct {
	Command []string          `key:"command"`
	Env     map[string]string `key:"env"`
}

type fileRepository struct {
	Name                 string      `key:"name"`
	ID                   int64       `key:"id"`
	OwnerID              int64       `key:"owner_id"`
	Actions              []string    `key:"actions"`
	AllowedActors        []string    `key:"allowed_actors"`
	AllowedActorIDs      pins        `key:"allowed_actor_ids"`
	DenyAllActors        bool        `key:"deny_all_actors"`
	Setup                fileStep    `key:"setup"`
	AllowHosts           []string    `key:"allow_hosts"`
	Checks               []fileCheck `key:"checks"`
	CleanReviews         int64       `key:"clean_reviews"`
	AllowWorkflowChanges bool        `key:"allow_workflow_changes"`
	AssumeForkSafe       bool        `key:"assume_fork_safe"`
	MinSeverity          string      `key:"min_severity"`
	MaxComments          int64       `key:"max_comments"`
	IgnorePaths          []string    `key:"ignore_paths"`
}

type fileCheck struct {
	ID      string        `key:"id"`
	Command []string      `key:"command"`
	Cwd     string        `key:"cwd"`
	Timeout time.Duration `key:"timeout"`
}

type fileStep struct {
	Command []string      `key:"command"`
	Cwd     string        `key:"cwd"`
	Timeout time.Duration `key:"timeout"`
}

type fileStopping struct {
	MaxRounds        int64 `key:"max_rounds"`
	NonblockingAfter int64 `key:"nonblocking_after_round"`
	Streak           int64 `key:"consecutive_no_blocker_rounds"`
}

type fileRequester struct {
	ID           int64 `key:"id"`
	CleanReviews int64 `key:"clean_reviews"`
}

type filePolicy struct {
	Module    string          `key:"module"`
	Name      string          `key:"name"`
	SHA256    string          `key:"sha256"`
	Fuel      int64           `key:"fuel"`
	MemoryMiB int64           `key:"memory_mib"`
	Settings  json.RawMessage `key:"settings"`
}

// unused takes any value.
type unused struct{}

// pins gives logins their numeric IDs: by name, or as a list in the logins' order.
type pins struct {
	byLogin map[string]int64
	inOrder []int64
}
