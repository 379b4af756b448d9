package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/internal/modelapi"
)

// A Worker is the configuration of `minion worker`.
type Worker struct {
	File     string // empty if the environment gives it all
	Warnings []string
	URL      string
	Token    Secret
	// Pin is the SHA-256 of the orchestrator's public key. Without it, its
	// certificate must come from CAFile's authorities, or else the host's.
	Pin, CAFile string
	WorkDir     string
	// Capacity lowers that of its profile, unless it is 0.
	Capacity int
	Commands map[modelapi.Provider]string
	Sandbox  Sandbox
}

type workerFile struct {
	BaseURL    string      `key:"base_url"`
	ExecutorID string      `key:"executor_id"` // for people: the token alone selects the profile
	Token      string      `key:"token"`
	TokenFile  string      `key:"token_file"`
	Pin        string      `key:"certificate_pin"`
	CAFile     string      `key:"ca_file"`
	WorkRoot   string      `key:"work_root"`
	Capacity   int64       `key:"capacity"`
	Codex      fileCLI     `key:"codex"`
	Claude     fileCLI     `key:"claude"`
	Sandbox    fileSandbox `key:"sandbox"`
}

type fileCLI struct {
	Command             string `key:"command"`
	AllowAllUnixSockets unused `key:"allow_all_unix_sockets" why:"a sandbox sees no socket of the host"`
}

// The variables that stand in for a worker's keys.
const (
	urlVariable   = "MINION_WORKER_URL"
	tokenVariable = "MINION_WORKER_TOKEN"
	pinVariable   = "MINION_WORKER_PIN"
)

// LoadWorker reads a worker's file. If none is named, it is worker.toml in the
// usual folders; and that may be absent if the environment has the address.
func LoadWorker(path string) (*Worker, error) {
	if path == "" {
		user, _ := os.UserConfigDir()
		for _, usual := range []string{filepath.Join(filepath.Dir(systemFile), "worker.toml"), filepath.Join(user, "minion", "worker.toml")} {
			if filepath.IsAbs(usual) && exists(usual) {
				path = usual
			}
		}
	}
	if path == "" && os.Getenv(urlVariable) == "" {
		return nil, errors.New("there is no worker.toml; make one with `minion worker token NAME` on the orchestrator, and pass it as --config FILE")
	} else if path == "" {
		w, err := ParseWorker("the environment", nil)
		if err == nil {
			w.File = ""
		}
		return w, err
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w; `minion worker token NAME` on the orchestrator makes a worker's file", err)
	}
	return ParseWorker(path, data)
}

// ParseWorker checks data as if it were a worker's file at an absolute path.
func ParseWorker(path string, data []byte) (*Worker, error) {
	w, l, err := parseAs(path, data, (*loader).worker)
	if err == nil {
		w.Warnings = l.report(l.warnings)
	}
	return w, err
}

func (l *loader) worker(f workerFile) *Worker {
	w := &Worker{
		File: l.path, URL: l.orchestratorURL("base_url", cmp.Or(f.BaseURL, os.Getenv(urlVariable))),
		Token:  l.secret("token", f.Token, f.TokenFile, tokenVariable),
		Pin:    l.pin(cmp.Or(f.Pin, os.Getenv(pinVariable))),
		CAFile: l.place(f.CAFile), WorkDir: l.place(f.WorkRoot), Capacity: int(l.number("capacity", f.Capacity, 0, 1, 1024)),
		Commands: map[modelapi.Provider]string{modelapi.Codex: l.program(f.Codex.Command), modelapi.Claude: l.program(f.Claude.Command)},
	}
	if w.Pin != "" && w.CAFile != "" {
		l.fail("ca_file", "and certificate_pin are both set; remove one")
	}
	if cache, err := os.UserCacheDir(); w.WorkDir == "" && err == nil {
		w.WorkDir = filepath.Join(cache, "minion-worker")
	} else if w.WorkDir == "" {
		l.fail("work_root", "is missing, and there is no home folder to stand in")
	}
	w.Sandbox = l.sandbox(f.Sandbox, w.PrivatePaths())
	return w
}

func (l *loader) pin(written string) string {
	pin := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(written)), "sha256:")
	if !digestPattern.MatchString(pin) {
		l.fail("certificate_pin", "must be 64 hexadecimal digits, as `minion worker token` writes them")
	}
	return pin
}

// PrivatePaths lists what no sandbox may be shown.
func (w *Worker) PrivatePaths() []string {
	return slices.DeleteFunc([]string{w.File, w.Token.file, w.WorkDir}, func(path string) bool { return !filepath.IsAbs(path) })
}

// WorkerFile writes out a worker's configuration.
func WorkerFile(name, url, token, pin string) []byte {
	file := fmt.Appendf(nil, "# For `minion worker --config FILE`. Keep it private; docs/workers.md has its other keys.\nexecutor_id = %s\nbase_url = %s\ntoken = %s\n", quote(name), quote(url), quote(token))
	if pin != "" {
		file = fmt.Appendf(file, "certificate_pin = %s\n", quote(pin))
	}
	return file
}
