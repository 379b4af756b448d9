package config

import (
	"context"
	"fmt"
	"os"
	"os/exec"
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
}

// String keeps the value out of logs.
func (s Secret) String() string { return "[" + s.key + "]" }

// IsSet reports whether the file itself gives the secret, or names its file.
func (s Secret) IsSet() bool { return s.inline+s.file != "" }

// Variables are those of the environment that may hold it.
func (s Secret) Variables() []string { return s.variables }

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
	} else if value == "" && len(s.variables) > 0 {
		if value, from = s.fromEnvironment(ctx); from == "" {
			return "", fmt.Errorf("%s is not set; set %s_file in the configuration, or %s in the environment", s.key, s.key, s.variables[0])
		}
	}
	value = strings.TrimSpace(value)
	if value == "" || strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold the secret and nothing else, on one line", from)
	}
	return value, nil
}

func (s Secret) fromEnvironment(ctx context.Context) (value, from string) {
	for _, name := range s.variables {
		if value := os.Getenv(name); value != "" {
			return value, "$" + name
		}
	}
	if s.ghHost != "" {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		if out, err := exec.CommandContext(ctx, "gh", "auth", "token", "--hostname", s.ghHost).Output(); err == nil {
			return string(out), "`gh auth token`"
		}
	}
	return "", ""
}
