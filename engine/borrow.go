package engine

import (
	"context"
	"fmt"
	"os"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/login"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// AllowBorrowing records that local runs may use the login of the user's own
// CLI. It returns that login's file, and the file whose removal withdraws the agreement.
func AllowBorrowing(providerName string) (loginFile, consentFile string, err error) {
	provider, err := modelapi.ParseProvider(providerName)
	if err != nil {
		return "", "", setup(err)
	}
	loginFile = config.OwnLoginFile(provider)
	if _, err := os.Stat(loginFile); err != nil {
		return "", "", setup(fmt.Errorf("there is no login to borrow: %w; log in with %s itself first", err, provider))
	}
	consentFile, err = login.AllowBorrowing(provider, loginFile)
	return loginFile, consentFile, setup(err)
}

// askToBorrow fails unless the user agrees, or has agreed before, that a run uses what their own CLI has saved.
func askToBorrow(ctx context.Context, a config.Account, display Display) error {
	if a.FoundIn == "" || login.MayBorrow(a.Provider, a.FoundIn) {
		return nil
	}
	question := fmt.Sprintf("There is no API key for %s. May this and later runs use what your own CLI has saved in %s?", a.Provider, a.FoundIn)
	if a.Login {
		question += "\nThe login enters the sandbox, hidden from the model's commands, and has no token budget."
	}
	if display.Confirm != nil && display.Confirm(ctx, question) {
		_, err := login.AllowBorrowing(a.Provider, a.FoundIn)
		return setup(err)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return setup(fmt.Errorf("there is no API key for %s, and your own login in %s is used only once you agree; "+
		"run `minion login %[1]s --borrow`, or set %[3]s", a.Provider, a.FoundIn, a.Key.Variables()[0]))
}
