package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/control"
	"github.com/minion-appliance/minion/engine/internal/roster"
)

// A Setting is one key's value in force, and where it came from.
type Setting = config.Setting

// Settings lists the configuration with its defaults, and the repositories
// that invitations have added. Secrets are masked.
func (e *Engine) Settings(ctx context.Context) ([]Setting, error) {
	c := e.config
	overlay, err := e.overlay(ctx)
	settings := c.Settings()
	for i, invited := range slices.DeleteFunc(overlay, func(i roster.Invited) bool { return !i.Serves(c) }) {
		settings = append(settings, c.InvitedSettings(c.Invited(invited.Name, invited.ID, invited.OwnerID), len(c.Repositories)+i, invited.At.Format(time.RFC3339))...)
	}
	return settings, err
}

func (e *Engine) overlay(ctx context.Context) ([]roster.Invited, error) {
	overlay, err := ask(ctx, e, control.Invited, struct{}{})
	if errors.Is(err, control.ErrNoStore) {
		return nil, nil
	}
	return overlay, err
}
