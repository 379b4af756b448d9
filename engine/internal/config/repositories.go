package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
)

// skills gives each source one spelling, by which it is found once installed.
func (l *loader) skills(written, defaults []string) (sources []string) {
	if written == nil {
		return defaults
	}
	for _, source := range written {
		if source = skillSource(l.path, source); source != "" {
			sources = append(sources, source)
		}
	}
	return sources
}

func (l *loader) repositories(written []fileRepository, commands map[string]Command) (all []Repository) {
	names, ids := map[string]bool{}, map[int64]bool{}
	for i, f := range written {
		key := element("repositories", i)
		r := Repository{Name: strings.TrimSpace(f.Name), Origin: FromFile, Rule: request.Rule{
			RepositoryID: f.ID, OwnerID: f.OwnerID, DenyAll: f.DenyAllActors,
			Commands: l.actions(key+".actions", f.Actions, commands),
		}}
		r.setActors(l.pinned(key+".allowed_actors", f.AllowedActors, key+".allowed_actor_ids", f.AllowedActorIDs))
		r.Checks, r.CleanReviews = l.checks(key+".checks", f.Checks), int(l.number(key+".clean_reviews", f.CleanReviews, -1, 0, MaxRounds))
		if r.AllowHosts = l.hosts(key+".allow_hosts", f.AllowHosts); l.written[key+".setup"] {
			r.Setup = new(l.step(key+".setup", "setup", f.Setup))
		}
		r.AllowWorkflowChanges, r.AssumeForkSafe = f.AllowWorkflowChanges, f.AssumeForkSafe
		r.Review = l.reviewTerms(key, f)
		if !request.IsRepositoryName(r.Name) {
			l.fail(key+".name", "must have the form owner/name")
		}
		if f.ID <= 0 {
			l.fail(key+".id", "must be the repository's numeric ID; `gh api repos/%s --jq .id` prints it", r.Name)
		}
		if f.OwnerID <= 0 {
			l.fail(key+".owner_id", "must be the owner's numeric ID; `gh api repos/%s --jq .owner.id` prints it", r.Name)
		}
		if names[strings.ToLower(r.Name)] || (f.ID > 0 && ids[f.ID]) {
			l.fail(key, "has the name or ID of an earlier repository; list each once")
		}
		names[strings.ToLower(r.Name)], ids[f.ID] = true, true
		all = append(all, r)
	}
	return all
}

func (l *loader) reviewTerms(key string, f fileRepository) job.ReviewTerms {
	terms := job.ReviewTerms{MaxComments: int(l.number(key+".max_comments", f.MaxComments, 0, 1, 1000)), IgnorePaths: f.IgnorePaths}
	if f.MinSeverity != "" {
		terms.MinSeverity = choice(l, key+".min_severity", f.MinSeverity, job.Severities...)
	}
	for i, pattern := range f.IgnorePaths {
		if strings.Trim(pattern, "/ ") == "" || pattern[0] == '!' || !doublestar.ValidatePattern(pattern) {
			l.fail(element(key+".ignore_paths", i), `must be a pattern such as "vendor/", "*.lock" or "docs/**/*.svg"`)
		}
	}
	return terms
}

func (r *Repository) setActors(accounts []request.Account) {
	r.Accounts, r.Actors = accounts, nil
	for _, a := range accounts {
		r.Actors = append(r.Actors, a.ID)
	}
}

func (l *loader) actions(key string, names []string, commands map[string]Command) map[string]request.Permission {
	if names == nil {
		l.fail(key, `is missing; list the commands to accept, such as ["review"]`)
	}
	enabled := map[string]request.Permission{}
	for i, name := range names {
		name = strings.ToLower(strings.TrimSpace(name))
		if command, known := commands[name]; known {
			enabled[name] = command.MinPermission
		} else if _, isDefault := defaultCommands[name]; isDefault {
			l.fail(element(key, i), "names %q, but [commands.%[1]s] has enabled = false; remove one", name)
		} else if len(commands) == 0 {
			l.fail(element(key, i), "names %q, but every command has enabled = false", name)
		} else {
			l.fail(element(key, i), "names %q, which is not a command; the nearest is %s", name, nearest(name, slices.Collect(maps.Keys(commands))))
		}
	}
	return enabled
}

// pinned gives logins their IDs, of which each must have exactly one.
func (l *loader) pinned(key string, logins []string, pinsKey string, p pins) (accounts []request.Account) {
	byLogin := map[string]int64{}
	for login, id := range p.byLogin {
		byLogin[strings.ToLower(l.login(member(pinsKey, login), login))] = id
	}
	if len(byLogin) < len(p.byLogin) {
		l.fail(pinsKey, "pins one login twice; remove one")
	}
	listed := map[string]bool{}
	for i, login := range logins {
		login = strings.ToLower(l.login(element(key, i), login))
		id := byLogin[login]
		if i < len(p.inOrder) {
			id = p.inOrder[i]
		}
		if id <= 0 {
			l.fail(element(key, i), "has no positive ID in %s; `gh api users/%s --jq .id` prints it", pinsKey, login)
		}
		accounts, listed[login] = append(accounts, request.Account{ID: id, Login: login}), true
	}
	for login := range byLogin {
		if !listed[login] {
			l.fail(pinsKey, "pins %s, who is not in %s; list the login or remove the pin", login, key)
		}
	}
	if len(p.inOrder) > len(logins) {
		l.fail(pinsKey, "has more IDs than %s has logins; list the login or remove the pin", key)
	}
	return accounts
}
