package engine

import (
	"context"
	"errors"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/control"
	"github.com/minion-appliance/minion/engine/internal/roster"
)

// A Setting is one key's value in force, and where it came from.
type Setting = config.Setting

// Settings lists the configuration in force: with its defaults, and with what
// invitations and the dashboard have added. Secrets are masked.
func (e *Engine) Settings(ctx context.Context) ([]Setting, error) {
	r, err := e.roster(ctx)
	return r.Settings(), err
}

// ResetSettings takes back every edit that was made on the dashboard. No service may be running.
func (e *Engine) ResetSettings(ctx context.Context) error {
	if _, err := ask(ctx, e, control.Reset, struct{}{}); !errors.Is(err, control.ErrNoStore) {
		return err
	}
	return nil
}

// roster has the file alone if the store cannot be read.
func (e *Engine) roster(ctx context.Context) (*roster.Roster, error) {
	overlay, err := ask(ctx, e, control.Overlay, struct{}{})
	if errors.Is(err, control.ErrNoStore) {
		err = nil
	}
	return roster.New(e.config, overlay), err
}
