package engine

import (
	"context"
	"log/slog"

	"github.com/minion-appliance/minion/engine/internal/provision"
)

// ConfigurationDisk makes the image of a disk that gives an executor image its worker's file.
func ConfigurationDisk(workerFile []byte) ([]byte, error) { return provision.Disk(workerFile) }

// Provision is an executor image's first step. It replaces this machine's
// network access with a way to one orchestrator, so it must run as root, and it
// leaves in dir what the worker's unit reads.
func Provision(ctx context.Context, dir string, log *slog.Logger) error {
	return provision.Run(ctx, dir, log)
}
