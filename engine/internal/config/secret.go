package config

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/minion-appliance/minion/internal/text"
)

// A Secret says where a token or key is to be found.
type Secret struct {
	key       string // its name in the file
	inline    string
	file      string
	variables []string
	ghHost    string // if set, `gh auth token` is the last resort
	// withheld are the variables that hold this kind of secret for another host. They are never read.
	withheld []string
}

// String keeps the value out of logs.
func (s Secret) String() string { return "[" + s.key + "]" }

// IsSet reports whether the file itself gives the secret, or names its file.
func (s Secret) IsSet() bool { return s.inline+s.file != "" }

// Variables are those of the environment that may hold a secret of its kind, for any host.
func (s Secret) Variables() []string { return slices.Concat(s.variables, s.withheld) }

// IsWithheld reports whether the environment's secret of this kind is for another host.
func (s Secret) IsWithheld() bool { return len(s.withheld) > 0 }

// Read returns the value: from the file's own key, its _file form, the usual
// variables or gh, in that order. A file is read anew each time, so a mended
// one needs no restart.
func (s Secret) Read(ctx context.Context) (string, error) {
	value, from := s.inline, s.key
	if s.file != "" {
		data, err := os.ReadFile(s.file)
		if err != nil {
			return "", fmt.Errorf("%s_file: %w; put the secret there, or correct the path", s.key, err)
		}
		value, from = string(text.UTF8(data)), s.file
	} else if value == "" && len(s.Variables()) > 0 {
		if value, from = s.fromEnvironment(ctx); from == "" {
			return "", s.missing()
		}
	}
	value = strings.TrimSpace(value)
	if value == "" || strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold the secret and nothing else, on one line", from)
	}
	return value, nil
}

// missing says how to supply the secret.
func (s Secret) missing() error {
	advice := fmt.Sprintf("set %s_file in the configuration", s.key)
	if len(s.variables) > 0 {
		advice += fmt.Sprintf(", or %s in the environment", s.variables[0])
	}
	if at := slices.IndexFunc(s.withheld, isExported); at >= 0 {
		return fmt.Errorf("%s is not set for this endpoint, and $%s belongs to another host; %s", s.key, s.withheld[at], advice)
	}
	return fmt.Errorf("%s is not set; %s", s.key, advice)
}

func isExported(variable string) bool { return os.Getenv(variable) != "" }

func (s Secret) fromEnvironment(ctx context.Context) (value, from string) {
	for _, name := range s.variables {
		if value := os.Getenv(name); value != "" {
			return value, "$" + name
		}
	}
	if s.ghHost != "" {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		gh := exec.CommandContext(ctx, "gh", "auth", "token", "--hostname", s.ghHost)
		gh.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			return slices.Contains(s.withheld, name)
		})
		if out, err := gh.Output(); err == nil {
			return string(out), "`gh auth token`"
		}
	}
	return "", ""
}
