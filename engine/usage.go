package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/minion-appliance/minion/engine/internal/budget"
	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/control"
	"github.com/minion-appliance/minion/engine/internal/local"
	"github.com/minion-appliance/minion/engine/internal/usage"
	"github.com/minion-appliance/minion/internal/store"
)

type (
	// A UsageQuery chooses calls, and says how to group them.
	UsageQuery = usage.Query
	// A UsageReport is the tokens and the estimated cost of some calls.
	UsageReport = usage.Report
)

// Usage adds up the calls that a query chooses, whether or not a service runs.
// Those of the user's local runs are among them.
func (e *Engine) Usage(ctx context.Context, q UsageQuery) (UsageReport, error) {
	total, err := e.ownUsage(ctx, q)
	for _, prefix := range local.Slots() {
		keeper, _ := e.keeper(prefix)
		report, slotErr := keeper.ownUsage(ctx, q)
		if err = cmp.Or(err, slotErr); err == nil {
			total = usage.Merge(total, report, prefix)
		}
	}
	return total, err
}

func (e *Engine) ownUsage(ctx context.Context, q UsageQuery) (UsageReport, error) {
	if err := q.Check(); err != nil {
		return UsageReport{}, setup(err)
	}
	prices := e.config.Budget.Prices
	report, err := ask(ctx, e, control.Usage, control.PricedQuery{Query: q, Prices: prices})
	if errors.Is(err, control.ErrNoStore) {
		return usage.Run(func(_, _ time.Time, _ func(*store.UsageRow) error) error { return nil }, q, prices)
	}
	return report, err
}

// UsageIn is [Engine.Usage] for a state folder, with no configuration and so with no prices.
func UsageIn(ctx context.Context, stateDir string, q UsageQuery) (UsageReport, error) {
	if name := filepath.Base(stateDir); name == "usage" || name == "store" {
		if _, err := os.Stat(filepath.Join(stateDir, "store")); err != nil {
			stateDir = filepath.Dir(filepath.Clean(stateDir))
		}
	}
	if _, err := os.Stat(stateDir); err != nil {
		return UsageReport{}, setup(fmt.Errorf("%w; name the folder that state_dir does", err))
	}
	return (&Engine{config: &config.Config{StateDir: stateDir, Budget: budget.Terms{Prices: budget.Prices{Currency: "USD"}}}}).ownUsage(ctx, q)
}
