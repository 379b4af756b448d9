// Package engine is minion as a Go API: it wires the parts together.
//
// [Load] reads a configuration. [Engine.Serve] and [Engine.Once] then find and
// answer requests, [Engine.Check] verifies the set-up, and the methods about
// jobs work whether or not a service is running. docs/code.md is a tour.
package engine

import (
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/policy"
	"github.com/minion-appliance/minion/engine/internal/pool"
)

// ErrSetup is matched by errors that only the operator can mend: in the
// configuration, a credential, an installed program or the call itself.
var ErrSetup = errors.New("minion is not set up correctly")

type setupError struct{ error }

func (e setupError) Is(target error) bool { return target == ErrSetup }
func (e setupError) Unwrap() error        { return e.error }

func setup(err error) error {
	if err == nil {
		return nil
	}
	return setupError{err}
}

// An Engine is minion with one configuration.
type Engine struct {
	config  *config.Config
	log     *slog.Logger
	running atomic.Pointer[running]
}

// running is what can be reloaded while Serve or Once runs.
type running struct {
	policies *policy.Registry
	pool     *pool.Pool
}

// LoadLocal is Load, but if file is empty and there is no default one, every key
// has its default. That is enough for local runs, agents, jobs and usage.
func LoadLocal(file string, log *slog.Logger) (*Engine, error) {
	if file != "" {
		return Load(file, log)
	}
	c, err := config.LoadOrDefault()
	if err != nil {
		return nil, setup(err)
	}
	return &Engine{config: c, log: log}, nil
}

// Load reads and checks a configuration file, or the default one if file is
// empty. It reads no secret and changes nothing.
func Load(file string, log *slog.Logger) (*Engine, error) {
	if file == "" {
		var err error
		if file, err = config.Locate(); err != nil {
			return nil, setup(err)
		}
	}
	c, err := config.Load(file)
	if err != nil {
		return nil, setup(err)
	}
	return &Engine{config: c, log: log}, nil
}
