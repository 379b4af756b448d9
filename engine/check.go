package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/control"
	"github.com/minion-appliance/minion/engine/internal/forge"
	"github.com/minion-appliance/minion/engine/internal/gate"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/policy"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/roster"
	"github.com/minion-appliance/minion/engine/internal/web"
	"github.com/minion-appliance/minion/internal/disk"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/sandbox"
	"github.com/minion-appliance/minion/policyhooks"
)

// A Check is one thing that was verified.
type Check struct {
	Name   string      `json:"name"`
	Status CheckStatus `json:"status"`
	// Detail says what was found, and how to mend it if need be.
	Detail string `json:"detail"`
}

// A CheckStatus is the outcome of a Check.
type CheckStatus string

// The outcomes of a Check.
const (
	CheckOK      CheckStatus = "ok"
	CheckWarning CheckStatus = "warning"
	CheckFailed  CheckStatus = "failed"
	CheckSkipped CheckStatus = "skipped" // something that it needs has failed
)

// Check verifies the set-up and reports each thing as it goes. It calls no
// model, writes nothing to GitHub, and may run beside the service.
func (e *Engine) Check(ctx context.Context, report func(Check)) {
	report(Check{"configuration", CheckOK, e.config.File})
	served, _ := e.roster(ctx) // the state's step reports a store that cannot be read
	for _, warning := range warningsOf(served.Config()) {
		report(Check{"configuration", CheckWarning, warning})
	}
	sandbox.ShareFiles()
	// Its scratch files stay out of the state folder, which may be another user's.
	p := newParts(e.config, os.TempDir(), policy.NewRegistry(policyhooks.UserCacheDir(), nil))
	defer p.policies.Close()
	defer p.clean()
	signedIn := []string{"github token"}
	steps := slices.Concat([]step{{"state", nil, p.checkState}}, p.steps(), p.endpointSteps(),
		[]step{{"token scopes", signedIn, p.checkScopes}, {"notifications", signedIn, p.checkNotifications}})
	if listen := e.config.Webhook.Listen; listen != "" {
		steps = append(steps, step{"webhook", nil, func(ctx context.Context) (string, error) {
			_, err := readWebhookSecret(ctx, e.config)
			return "has its secret; serve listens on " + listen, err
		}})
	}
	if e.config.Admin.Listen != "" {
		steps = append(steps, step{"dashboard", nil, func(ctx context.Context) (string, error) { return web.Verify(ctx, e.config.Admin) }})
	}
	for _, listed := range served.All() {
		about := func(name string, needs []string, run func(context.Context, config.Repository) (string, error)) {
			steps = append(steps, step{listed.Name + name, needs, func(ctx context.Context) (string, error) { return run(ctx, listed) }})
		}
		about("", signedIn, p.checkRepository)
		accepts := func(action request.Action) bool {
			return slices.ContainsFunc(slices.Collect(maps.Keys(listed.Commands)), func(name string) bool { return e.config.Commands[name].Action == action })
		}
		if accepts(request.Fix) || accepts(request.Address) || accepts(request.Deliver) {
			about(" fork", []string{listed.Name}, p.checkFork)
		}
		if !e.config.Remote.Local {
			continue // each job asks its worker for its programs
		}
		if accepts(request.SecurityAudit) && e.config.Main.Provider == modelapi.Codex {
			about(" audits", []string{"sandbox"}, p.checkNode)
		}
		if len(listed.Checks) > 0 || listed.Setup != nil {
			about(" checks", []string{"sandbox"}, p.checkPrograms)
		}
	}
	passed := map[string]bool{}
	for _, s := range steps {
		if missing := slices.IndexFunc(s.needs, func(need string) bool { return !passed[need] }); missing >= 0 {
			report(Check{s.name, CheckSkipped, "needs " + s.needs[missing]})
			continue
		}
		found, err := s.run(ctx)
		result := Check{s.name, CheckOK, found}
		if _, isCaution := errors.AsType[caution](err); isCaution {
			result = Check{s.name, CheckWarning, err.Error()}
		} else if err != nil {
			result = Check{s.name, CheckFailed, err.Error()}
		}
		passed[s.name] = result.Status != CheckFailed
		report(result)
	}
}

// warnings lists what is configured and has no effect.
func warningsOf(c *config.Config) []string {
	warnings := slices.Clone(c.Warnings)
	if len(c.Repositories)+len(c.InvitationOwners) == 0 {
		warnings = append(warnings, "no repository is listed, so no command is answered; add one under [[repositories]]")
	}
	return append(warnings, skillWarnings(c)...)
}

func (p *parts) checkState(ctx context.Context) (string, error) {
	c := p.config
	existing := c.StateDir
	for _, err := os.Stat(existing); errors.Is(err, fs.ErrNotExist); _, err = os.Stat(existing) {
		existing = filepath.Dir(existing)
	}
	if _, err := control.List.Ask(ctx, c.StateDir, c.StoreDir(), 1); errors.Is(err, control.ErrNoStore) {
		trial, err := os.MkdirTemp(existing, ".minion-check-")
		if err != nil {
			return "", fmt.Errorf("%s cannot be written: %w; choose another state_dir", existing, errors.Unwrap(err))
		}
		return c.StateDir + ", made at the first start", errors.Join(os.Remove(trial), disk.NeedFree(existing, diskReserve))
	} else if err != nil {
		return "", err
	}
	return c.StateDir, p.room()
}

func (p *parts) checkScopes(context.Context) (string, error) {
	const remedy = "make a classic personal access token with the scopes repo and workflow"
	scopes := p.bot.Scopes
	switch {
	case scopes == nil:
		return "", errors.New("the token has no scopes, so it is fine-grained or an app's, and cannot read notifications; " + remedy)
	case slices.Contains(scopes, "repo"):
		return strings.Join(scopes, ", "), nil
	case slices.Contains(scopes, "public_repo") && slices.Contains(scopes, "notifications"):
		return "", caution{errors.New("public_repo serves public repositories only; for private ones, " + remedy)}
	}
	return "", fmt.Errorf("the token has only [%s]; %s", strings.Join(scopes, ", "), remedy)
}

func (p *parts) checkNotifications(ctx context.Context) (string, error) {
	feed, err := p.hub.Notifications(ctx, time.Now(), time.Now(), "")
	return fmt.Sprintf("readable; polled every %s", max(feed.Interval, p.config.PollInterval)), err
}

func (p *parts) checkRepository(ctx context.Context, listed config.Repository) (string, error) {
	repo, err := findRepository(ctx, p.hub, listed.Name, p.bot.Login)
	if err != nil {
		return "", err
	}
	switch listed.Covers(repo.Repository) {
	case request.WrongPins:
		return "", fmt.Errorf("GitHub has id = %d and owner_id = %d, not %d and %d; make sure that it is the repository you mean, then correct the pins",
			repo.ID, repo.OwnerID, listed.RepositoryID, listed.OwnerID)
	case request.Archived:
		return "", errors.New("it is archived; unarchive it, or remove it from the configuration")
	}
	if !repo.Writable {
		return "", fmt.Errorf("%s cannot write to it, and so cannot look permissions up; give the bot write access", p.bot.Login)
	}
	if !strings.EqualFold(repo.Name, listed.Name) {
		return "", caution{fmt.Errorf("it is now called %s; change its name in the configuration", repo.Name)}
	}
	return "the IDs match and the bot can write; accepts " + strings.Join(slices.Sorted(maps.Keys(listed.Commands)), ", "), nil
}

func (p *parts) checkFork(ctx context.Context, listed config.Repository) (string, error) {
	repo, err := p.hub.Repo(ctx, listed.Name)
	if err != nil {
		return "", err
	}
	fork, err := (&gate.Gate{Roster: roster.New(p.config, roster.Overlay{}), Hub: p.hub, Bot: p.bot}).SafeFork(ctx, repo, repo.DefaultBranch)
	if err != nil {
		return "", err
	}
	if !slices.Contains(p.bot.Scopes, "workflow") {
		return "", caution{fmt.Errorf("GitHub will refuse pushes to %s once a workflow file of %s changes; give the token the scope workflow", fork.Name, repo.Name)}
	}
	return fork.Name + " is safe to push to", nil
}

func (p *parts) checkPrograms(ctx context.Context, listed config.Repository) (string, error) {
	steps := listed.Checks
	if listed.Setup != nil {
		steps = append([]job.Check{*listed.Setup}, steps...)
	}
	for _, check := range steps {
		if err := p.executor.HasProgram(ctx, check.Command[0]); err != nil {
			return "", fmt.Errorf("%s: %w", check.ID, err)
		}
	}
	return "their programs are in the sandbox; the repository's own scripts, and what they run, were not looked for", nil
}

func (p *parts) checkNode(ctx context.Context, _ config.Repository) (string, error) {
	if err := p.executor.HasProgram(ctx, "node"); err != nil {
		return "", caution{fmt.Errorf("security audits will fail before they are paid for: %w", err)}
	}
	return "a sandbox has node", nil
}

func findRepository(ctx context.Context, hub *forge.Client, name, bot string) (*forge.Repo, error) {
	repo, err := hub.Repo(ctx, name)
	if forge.IsGone(err) {
		return nil, setup(fmt.Errorf("%s cannot see %s; check the name, invite the bot with write access, and accept the invitation as the bot", bot, name))
	}
	return repo, err
}
