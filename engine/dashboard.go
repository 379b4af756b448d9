package engine

import (
	"context"
	"sync"

	"github.com/minion-appliance/minion/engine/internal/password"
	"github.com/minion-appliance/minion/engine/internal/service"
	"github.com/minion-appliance/minion/engine/internal/web"
)

// HashPassword returns what an administrator's password_hash is to be.
func HashPassword(plain string) (string, error) {
	hash, err := password.Hash(plain)
	return hash, setup(err)
}

// serveDashboard serves it, if there is one, until stop is called. If its
// listener fails, the returned context ends and stop says why.
func (e *Engine) serveDashboard(ctx context.Context, s *service.Service) (_ context.Context, stop func() error, err error) {
	if e.config.Admin.Listen == "" {
		return ctx, func() error { return nil }, nil
	}
	dashboard, err := web.Listen(ctx, s, e.reloadPolicies)
	if err != nil {
		return nil, nil, err
	}
	e.log.Info("the dashboard is up", "url", dashboard.URL+"/")
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error)
	go func() {
		err := dashboard.Serve(ctx)
		cancel()
		ended <- err
	}()
	return ctx, sync.OnceValue(func() error {
		cancel()
		return <-ended
	}), nil
}
