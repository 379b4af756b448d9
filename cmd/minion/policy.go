package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/minion-appliance/minion/internal/policykit"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks"
)

func policyCommand(g *globals) *cobra.Command {
	return group("policy", "Write, try and replay WebAssembly policies",
		policyNewCommand(), policyBuildCommand(), policyCheckCommand(), policyEvalCommand(), policyTestCommand(), policyBenchCommand(), policyReplayCommand(g))
}

// hostFlags set the host up as the configuration's keys of the same names would.
type hostFlags struct {
	options  policyhooks.Options
	settings string
	asJSON   bool
}

func (h *hostFlags) limits(command *cobra.Command) *cobra.Command {
	command.Flags().Int64Var(&h.options.Fuel, "fuel", policyhooks.DefaultFuel, "the `units` that a call may use")
	command.Flags().IntVar(&h.options.MemoryMiB, "memory-mib", policyhooks.DefaultMemoryMiB, "the memory that a call may use, in `MiB`")
	return jsonFlag(command, &h.asJSON)
}

func (h *hostFlags) limitsAndSettings(command *cobra.Command) *cobra.Command {
	command.Flags().StringVar(&h.settings, "settings", "", "the policy's settings, as a `JSON` object")
	return h.limits(command)
}

// givenSettings is nil without the flag.
func (h *hostFlags) givenSettings() (json.RawMessage, error) {
	if h.settings == "" {
		return nil, nil
	}
	if !json.Valid([]byte(h.settings)) || !strings.HasPrefix(strings.TrimSpace(h.settings), "{") {
		return nil, usageError{errors.New(`--settings must be a JSON object, such as '{"word": "WIP"}'`)}
	}
	return json.RawMessage(h.settings), nil
}

// A loadedPolicy is a module in the production host.
type loadedPolicy struct {
	*policyhooks.Policy
	binary []byte
}

func (h *hostFlags) open(file string) (loadedPolicy, error) {
	if info, err := os.Stat(file); err == nil && info.IsDir() {
		file = filepath.Join(file, policykit.ModuleFile)
	}
	if info, err := os.Stat(file); err != nil || info.IsDir() {
		return loadedPolicy{}, usageError{fmt.Errorf("%s is not a file; `minion policy build DIR` writes DIR/%s", file, policykit.ModuleFile)}
	}
	binary, err := policyhooks.ReadModule(file)
	if err != nil {
		return loadedPolicy{}, fmt.Errorf("%s: %w", file, err)
	}
	return h.load(file, binary)
}

func (h *hostFlags) load(name string, binary []byte) (loadedPolicy, error) {
	if h.options.Fuel < 1 || h.options.MemoryMiB < 1 {
		return loadedPolicy{}, usageError{errors.New("--fuel and --memory-mib must be at least 1")}
	}
	h.options.CacheDir = policyhooks.UserCacheDir()
	p, err := policyhooks.Load(context.Background(), binary, h.options)
	if err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return loadedPolicy{p, binary}, err
}

// A callReport is the JSON of one call.
type callReport struct {
	Answer      json.RawMessage `json:"answer"`
	Failure     string          `json:"failure,omitempty"`
	Stderr      string          `json:"stderr"`
	Fuel        int64           `json:"fuel"`
	FuelLimit   int64           `json:"fuel_limit"`
	MemoryBytes int             `json:"memory_bytes"`
}

func report(o policyhooks.Outcome) callReport {
	r := callReport{Answer: o.Answer, Stderr: o.Stderr, Fuel: o.Fuel, FuelLimit: o.FuelLimit, MemoryBytes: o.MemoryBytes}
	if o.Err != nil {
		r.Failure = o.Err.Error()
	}
	return r
}

func (r callReport) cost() string {
	return fmt.Sprintf("fuel %d of %d, memory %.1f MiB", r.Fuel, r.FuelLimit, float64(r.MemoryBytes)/(1<<20))
}

// said is the answer, or else why there is none.
func (r callReport) said() string {
	if r.Failure != "" {
		return text.Line(r.Failure, 1000)
	}
	return text.Visible(compact(r.Answer))
}
