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

// serveDashboard serves it, if there is one, until stop is called. ended is told why its server returned.
func (e *Engine) serveDashboard(ctx context.Context, s *service.Service, ended func(error)) (stop func(), err error) {
	if e.config.Admin.Listen == "" {
		return func() {}, nil
	}
	dashboard, err := web.Listen(ctx, s, e.reloadPolicies)
	if err != nil {
		return nil, err
	}
	e.log.Info("the dashboard is up", "url", dashboard.URL+"/")
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() { ended(dashboard.Serve(ctx)) })
	return func() {
		cancel()
		serving.Wait()
	}, nil
}
