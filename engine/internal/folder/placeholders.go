package folder

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/schema"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/internal/sandbox"
)

const (
	// agentsPath is where a sandbox has copies of the agent's files.
	agentsPath = sandbox.Home + "/agents"
	// maxVariableBytes is below what Linux takes for one variable.
	maxVariableBytes = 100 << 10
)

// placeholder matches {{NAME}}, ${MINIH_NAME} and $MINIH_NAME, with the name in one of its groups.
// It also takes in a backslash before them, and the dollar of a workflow's ${{ expression }}.
var placeholder = regexp.MustCompile(`[\\$]?\{\{[\t\pZ]*([A-Za-z_][\w-]*)[\t\pZ]*\}\}|\\?\$\{(MINIH(?:_\w+)?)\}|\\?\$(MINIH(?:_\w+)?)\b`)

// values returns what minih's placeholders and variables stand for in a job with an agent.
func values(j job.Job) map[string]string {
	a := j.Agent
	pathIf := func(exists bool, name string) string {
		if !exists {
			return ""
		}
		return sandboxPath(a, name)
	}
	has := func(name string) string { return pathIf(a.Files[name] != "", name) }
	params := "{}"
	if a.Params != nil {
		params = string(a.Params)
	}
	return map[string]string{
		"REPO_ROOT":               source.CheckoutPath,
		"MINIH":                   "1",
		"MINIH_AGENT_SLUG":        a.Name,
		"MINIH_RUN_ID":            j.ID.String(),
		"MINIH_RUN_DIR":           sandbox.Temp,
		"MINIH_OUTPUT_PATH":       sandbox.Temp + "/output.json",
		"MINIH_AGENTS_DIR":        agentsPath,
		"MINIH_PROJECT_ROOT":      source.CheckoutPath,
		"MINIH_MODEL":             j.Main.Name,
		"MINIH_TIMEOUT":           strconv.Itoa(int(j.Limits.Runtime.Seconds())),
		"MINIH_SCHEMA_PATH":       pathIf(len(a.Output) > 0, schema.Output),
		"MINIH_INSTRUCTIONS_PATH": has(schema.Own + instructionsFile),
		"MINIH_PREAMBLE_PATH":     has(preambleFile),
		"MINIH_HAS_INPUT_SCHEMA":  strconv.FormatBool(a.HasInputSchema),
		"MINIH_PARAMS":            params,
	}
}

func sandboxPath(a *job.Agent, name string) string {
	if own, ok := strings.CutPrefix(name, schema.Own); ok {
		return path.Join(agentsPath, a.Name, own)
	}
	return path.Join(agentsPath, name)
}

// fill replaces the placeholders of a text, and returns those that it does not know. A value is not filled in turn.
func fill(text string, values map[string]string) (filled string, unknown []string) {
	filled = placeholder.ReplaceAllStringFunc(text, func(written string) string {
		if literal, escaped := strings.CutPrefix(written, `\`); escaped || strings.HasPrefix(written, "${{") {
			return literal
		}
		value, known := values[strings.Join(placeholder.FindStringSubmatch(written)[1:], "")]
		if !known {
			unknown = append(unknown, written)
			return written
		}
		return value
	})
	return filled, unknown
}

// checkPlaceholders names each unknown placeholder in a part of a file, which starts at firstLine.
func (a *Agent) checkPlaceholders(name, part string, firstLine int) error {
	var errs []error
	known := values(job.Job{Spec: job.Spec{Agent: &job.Agent{}}})
	for i, line := range strings.Split(part, "\n") {
		_, unknown := fill(line, known)
		for _, written := range unknown {
			errs = append(errs, fmt.Errorf("%s:%d: %s is not a placeholder or variable that minion knows; "+
				"see docs/agents.md for those, or write \\%[3]s to keep it as text", a.path(name), firstLine+i, written))
		}
	}
	return errors.Join(errs...)
}

// Text returns the text of a job's agent with its placeholders filled in.
func Text(j job.Job) string {
	filled, _ := fill(j.Agent.Text, values(j)) // Load has refused the unknown ones
	return filled
}

// Environment returns what a job's agent, if it has one, adds to the model's sandbox.
func Environment(j job.Job) (env job.Environment) {
	if j.Agent == nil {
		return env
	}
	known := values(j)
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if value := known[name]; strings.HasPrefix(name, "MINIH") && value != "" && len(value) <= maxVariableBytes {
			env.Variables = append(env.Variables, name+"="+value)
		}
	}
	env.Files = map[string]string{}
	for name, content := range j.Agent.Files {
		env.Files[sandboxPath(j.Agent, name)], _ = fill(content, known)
	}
	for name, content := range j.Agent.Output {
		env.Files[sandboxPath(j.Agent, name)] = string(content)
	}
	return env
}
