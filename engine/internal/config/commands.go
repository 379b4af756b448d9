package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/minion-appliance/minion/engine/internal/folder"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/request"
	"github.com/minion-appliance/minion/engine/internal/skill"
)

// A Command maps a name that people type to an action.
type Command struct {
	Name          string
	Action        request.Action
	Skills        []string
	MinPermission request.Permission
	// Agent is a folder, or empty for none.
	Agent                      string
	Params                     []folder.Param
	Retrospective, GitHubTools bool
	Servers                    []job.Server
}

var (
	commandPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,63}$`)
	serverPattern  = regexp.MustCompile(`^[a-z][a-z0-9]{0,23}$`)
)

var defaultCommands = map[string]fileCommand{
	"review":         {Action: string(request.Review)},
	"fix":            {Action: string(request.Fix)},
	"audit":          {Action: string(request.Reply)},
	"security-audit": {Action: string(request.SecurityAudit)},
	"address":        {Action: string(request.Address)},
	"deliver":        {Action: string(request.Deliver)},
}

// withDefaultCommands adds the default commands that the file does not name.
func withDefaultCommands(written map[string]fileCommand) map[string]fileCommand {
	all := maps.Clone(defaultCommands)
	for typed := range written {
		delete(all, strings.ToLower(typed))
	}
	maps.Copy(all, written)
	return all
}

func (l *loader) commands(written map[string]fileCommand, agentsDir string) map[string]Command {
	commands, seen := map[string]Command{}, map[string]bool{}
	for typed, f := range withDefaultCommands(written) {
		key, name := "commands."+typed, strings.ToLower(typed)
		if seen[name] || !commandPattern.MatchString(name) {
			l.fail(key, "must be one word of letters, digits and hyphens, and differ from the others by more than letter case")
		}
		seen[name] = true
		if l.written[key+".enabled"] && !f.Enabled {
			if _, isDefault := defaultCommands[name]; !isDefault && f.Action == "" && f.Agent == "" {
				l.fail(key, "is not a default command, so there is nothing to turn off; the nearest is %s", nearest(name, slices.Sorted(maps.Keys(defaultCommands))))
			}
			continue
		}
		c := Command{
			Name:          name,
			Skills:        l.skills(f.Skills, skill.Defaults[name]),
			MinPermission: choice(l, key+".min_permission", cmp.Or(f.MinPermission, string(request.Write)), request.Writers...),
			Agent:         l.place(f.Agent), Params: l.params(key+".params", f.Params), Servers: l.servers(key+".mcp_servers", f.Servers),
			Retrospective: f.Retrospective || f.Agent != "", GitHubTools: f.GitHubTools || !l.written[key+".github_tools"],
		}
		if folder.IsName(f.Agent) {
			c.Agent = filepath.Join(agentsDir, f.Agent)
		}
		if f.Action = cmp.Or(f.Action, defaultCommands[name].Action); f.Agent != "" {
			f.Action = cmp.Or(f.Action, string(request.Reply))
		} else if len(c.Params) > 0 {
			l.fail(key+".params", "are for an agent; set %s.agent", key)
		}
		c.Action = choice(l, key+".action", f.Action, request.Actions...)
		commands[name] = c
	}
	return commands
}

// invitationActions are by default the commands that do not edit.
func (l *loader) invitationActions(written []string, commands map[string]Command) map[string]request.Permission {
	if written != nil {
		return l.actions("invitation_actions", written, commands)
	}
	actions := map[string]request.Permission{}
	for name, command := range commands {
		if !command.Action.Edits() {
			actions[name] = command.MinPermission
		}
	}
	return actions
}

func (l *loader) params(key string, written json.RawMessage) (all []folder.Param) {
	gjson.ParseBytes(written).ForEach(func(name, value gjson.Result) bool {
		all = append(all, folder.Param{Name: name.Str, Value: json.RawMessage(value.Raw), Where: fmt.Sprintf("%s:%d", l.path, l.doc.line(member(key, name.Str)))})
		return true
	})
	return all
}

func (l *loader) servers(key string, written map[string]fileServer) (all []job.Server) {
	for _, name := range slices.Sorted(maps.Keys(written)) {
		key, f := member(key, name), written[name]
		if !serverPattern.MatchString(name) || name == "minion" {
			l.fail(key, "must be one word of at most 24 small letters and digits, other than minion")
		}
		for variable := range f.Env {
			if !variablePattern.MatchString(variable) {
				l.fail(member(key+".env", variable), "is not a valid environment variable")
			}
		}
		all = append(all, job.Server{Name: name, Command: l.step(key, name, fileStep{Command: f.Command}).Command, Env: f.Env})
	}
	return all
}

// LoadAgent reads the command's agent anew, and fills in its parameters. It returns nil for none.
func (c Command) LoadAgent() (*job.Agent, folder.About, error) {
	if c.Agent == "" {
		return nil, folder.About{}, nil
	}
	loaded, err := folder.Load(c.Agent)
	if err != nil {
		return nil, folder.About{}, err
	}
	frozen, err := loaded.Freeze(c.Params)
	return frozen, loaded.About, err
}

func (s sheet) command(c Command) {
	put(s, "enabled", true)
	put(s, "action", c.Action)
	put(s, "min_permission", c.MinPermission)
	put(s, "skills", list(c.Skills))
	put(s, "agent", c.Agent)
	params := map[string]json.RawMessage{}
	for _, p := range c.Params {
		params[p.Name] = p.Value
	}
	put(s, "params", params)
	put(s, "retrospective", c.Retrospective)
	put(s, "github_tools", c.GitHubTools)
	for _, server := range c.Servers {
		s, env := s.below("mcp_servers."+server.Name), map[string]string{}
		for name := range server.Env {
			env[name] = masked
		}
		put(s, "command", server.Command)
		put(s, "env", env)
	}
}
