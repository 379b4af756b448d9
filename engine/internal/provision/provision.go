// Package provision turns a freshly booted machine into one orchestrator's
// worker. It finds the enrolment, shuts the firewall on everything else, and
// only then leaves the files that the worker's unit needs in order to start.
package provision

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/internal/disk"
	"github.com/minion-appliance/minion/internal/text"
)

const retryPause = 2 * time.Second

// Run provisions this machine, and leaves the files in dir. It waits for an
// enrolment that is missing or wrong, and for a name that does not resolve,
// since an image has no login from which to try again.
func Run(ctx context.Context, dir string, log *slog.Logger) error {
	var said string
	for {
		p, err := find(ctx, dir)
		if err == nil {
			log.Info("shutting the firewall on all but the orchestrator", "addresses", p.addresses, "port", p.port)
			return p.apply(ctx, dir)
		} else if err.Error() != said {
			said = err.Error()
			log.Warn("waiting", "cause", err)
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(retryPause):
		}
	}
}

func find(ctx context.Context, dir string) (*plan, error) {
	e, err := fromCredentials(os.Getenv("CREDENTIALS_DIRECTORY"))
	if e == nil && err == nil {
		e, err = fromDisk(ctx, filepath.Join(dir, "disk"))
	}
	if err != nil {
		return nil, err
	}
	return newPlan(*e, func(host string) ([]netip.Addr, error) { return net.DefaultResolver.LookupNetIP(ctx, "ip", host) })
}

// fromCredentials returns nil if systemd has passed none.
func fromCredentials(dir string) (*config.Enrolment, error) {
	if dir == "" {
		return nil, nil
	}
	var values [3]string
	for i, name := range []string{"minion.url", "minion.token", "minion.pin"} {
		value, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		values[i] = strings.TrimSpace(string(text.UTF8(value)))
	}
	if values == [3]string{} {
		return nil, nil
	}
	e, err := config.ParseEnrolment("credentials", config.WorkerFile("", values[0], values[1], values[2]))
	if err != nil {
		return nil, fmt.Errorf("%w; correct the credentials minion.url, minion.token and minion.pin, and boot again", err)
	}
	return e, nil
}

func (p *plan) apply(ctx context.Context, dir string) error {
	if err := run(ctx, p.ruleset(), "nft", "-f", "-"); err != nil {
		return err
	}
	hosts := filepath.Join(dir, "hosts")
	return errors.Join(
		disk.Replace(hosts, []byte(p.hosts())), os.Chmod(hosts, 0o644),
		disk.Replace(filepath.Join(dir, "environment"), []byte(p.environment())),
		disk.Replace(filepath.Join(dir, "token"), []byte(p.Token)),
	)
}

func run(ctx context.Context, input, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin = strings.NewReader(input)
	if said, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, text.Line(string(said), 500))
	}
	return nil
}
