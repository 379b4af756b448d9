package folder

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/schema"
	"github.com/minion-appliance/minion/internal/text"
)

// About is a prompt's front matter. A limit of 0 leaves the configuration's.
type About struct {
	Description    string
	Tags           []string
	Timeout, Stall time.Duration
	Turns          int
}

// Narrow lowers a job's limits to the agent's.
func (a About) Narrow(l job.Limits) job.Limits {
	l.Runtime, l.Inactivity = min(l.Runtime, cmp.Or(a.Timeout, l.Runtime)), min(l.Inactivity, cmp.Or(a.Stall, l.Inactivity))
	l.Turns = min(cmp.Or(l.Turns, a.Turns), cmp.Or(a.Turns, l.Turns))
	return l
}

var (
	frontMatter = regexp.MustCompile(`(?s)\A(\s*---[ \t]*\n)(.*?\n)??---[ \t]*(?:\n|\z)(.*)`)
	yamlLine    = regexp.MustCompile(`(?:line |L)(\d+)`)
)

// readFrontMatter returns the rest of the prompt.
func (a *Agent) readFrontMatter(prompt []byte) (string, error) {
	at := func(line int, format string, args ...any) error {
		return fmt.Errorf("%s:%d: %s", a.path(schema.Own+promptFile), line, fmt.Sprintf(format, args...))
	}
	parts := frontMatter.FindStringSubmatch(string(prompt))
	if parts == nil {
		return "", at(1, "%s", text.SyntaxCause(prompt, 1, "it must open with `description: …` between two lines of ---"))
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(strings.Repeat("\n", strings.Count(parts[1], "\n"))+parts[2]), &document); err != nil {
		line := 2
		if named := yamlLine.FindAllStringSubmatch(err.Error(), -1); named != nil {
			line, _ = strconv.Atoi(named[0][1])
		}
		return "", at(line, "%s", text.SyntaxCause(prompt, line, err.Error()+"; put quotes around a value that has : or #"))
	}
	var errs []error
	seen := map[string]bool{}
	for _, top := range document.Content {
		for i := 0; top.Kind == yaml.MappingNode && i+1 < len(top.Content); i += 2 {
			key, value := top.Content[i], top.Content[i+1]
			name := strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(key.Value))
			if known, want := a.set(name, value); seen[name] {
				errs = append(errs, at(key.Line, "%s is set twice; remove one", key.Value))
			} else if !known {
				a.Warnings = append(a.Warnings, at(key.Line, "%s has no effect; the keys are description, tags, timeout, stall_timeout and max_turns", text.Line(key.Value, 60)).Error())
			} else if want != "" {
				errs = append(errs, at(key.Line, "%s must be %s", key.Value, want))
			}
			seen[name] = true
		}
	}
	body := strings.TrimSpace(parts[3])
	if !seen["description"] {
		errs = append(errs, at(2, "%s", text.SyntaxCause(prompt, 2, "the front matter needs `description: …`")))
	} else if body == "" {
		errs = append(errs, at(strings.Count(strings.TrimSpace(string(prompt)), "\n")+1, "the prompt is missing; write it after this line"))
	}
	return body, errors.Join(errs...)
}

// set returns what a value must be, if it is not.
func (a *About) set(key string, value *yaml.Node) (known bool, want string) {
	seconds := func(into *time.Duration) {
		var err error
		if written := value.Value; strings.Trim(written, "0123456789") == "" {
			*into, err = time.ParseDuration(written + "s")
		} else {
			*into, err = time.ParseDuration(written)
		}
		if err != nil || *into < 0 {
			want = "a number of seconds, or a time such as 10m"
		}
	}
	switch key {
	case "description":
		if a.Description = strings.TrimSpace(value.Value); a.Description == "" {
			want = "a line of text"
		}
	case "tags":
		if a.Tags = strings.Fields(strings.ReplaceAll(value.Value, ",", " ")); value.Kind != yaml.ScalarNode && value.Decode(&a.Tags) != nil {
			want = "a list, such as [issues, triage]"
		}
	case "timeout":
		seconds(&a.Timeout)
	case "stalltimeout":
		seconds(&a.Stall)
	case "maxturns":
		var err error
		if a.Turns, err = strconv.Atoi(value.Value); err != nil || a.Turns < 0 {
			want = "a whole number"
		}
	default:
		return false, ""
	}
	return true, want
}
