//go:build linux

package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/modelapi"
	"github.com/minion-appliance/minion/internal/rehearsal"
	"github.com/minion-appliance/minion/internal/tools"
)

// logLines passes on each line of a log.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

// listenerAt returns the descriptor on which this process listens at a port, or at a socket file of that name.
func listenerAt(t *testing.T, place string) int {
	t.Helper()
	entries, err := os.ReadDir("/proc/self/fd")
	expect.NoError(t, err)
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if listens, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); listens == 0 {
			continue
		}
		address, _ := unix.Getsockname(fd)
		if inet, ok := address.(*unix.SockaddrInet4); ok && strconv.Itoa(inet.Port) == place {
			return fd
		}
		if file, ok := address.(*unix.SockaddrUnix); ok && filepath.Base(file.Name) == place {
			return fd
		}
	}
	t.Fatalf("nothing listens at %s", place)
	return 0
}

// breakListener has the next accept fail, by putting a file in the place of the socket.
func breakListener(t *testing.T, fd int, network, address string) {
	t.Helper()
	socket, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) // so that a connection still wakes the server
	expect.NoError(t, err)
	t.Cleanup(func() { unix.Close(socket) })
	null, err := os.Open(os.DevNull)
	expect.NoError(t, err)
	expect.NoError(t, errors.Join(unix.Dup3(int(null.Fd()), fd, unix.O_CLOEXEC), null.Close()))
	connection, err := net.Dial(network, address)
	expect.NoError(t, err)
	connection.Close()
}

func TestServeEndsWhenAListenerFails(t *testing.T) {
	cli, err := tools.Install(t.Context(), modelapi.Codex, func() {})
	expect.NoError(t, err)
	r, err := rehearsal.Start(t.Context(), rehearsal.Options{
		Dir: t.TempDir(), Provider: modelapi.Codex, Commands: map[modelapi.Provider]string{modelapi.Codex: cli.Path},
	})
	expect.NoError(t, err)
	defer r.Close()
	file, err := os.ReadFile(r.Config)
	expect.NoError(t, err)
	expect.NoError(t, os.WriteFile(r.Config, fmt.Append(file, `
[admin]
listen = "127.0.0.1:0"
[webhook]
listen = "127.0.0.1:0"
secret = "a-secret-for-the-webhook"
[remote_executor]
listen = "127.0.0.1:0"
keep_local = true
[[workers]]
name = "first"
`), 0o600))

	for name, logged := range map[string]string{
		"the workers' listener": "listening for workers", "the webhook's listener": "listening for hints",
		"the dashboard's listener": "the dashboard is up", "the control socket": "",
	} {
		t.Run(name, func(t *testing.T) {
			lines := make(logLines, 1000)
			e, err := Load(r.Config, slog.New(slog.NewTextHandler(lines, nil)))
			expect.NoError(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			ended := make(chan error, 1)
			go func() { ended <- e.Serve(ctx, nil) }()
			log := ""
			for !strings.Contains(log, "msg=serving") {
				select {
				case line := <-lines:
					log += line
				case err := <-ended:
					t.Fatalf("it did not start: %v", err)
				}
			}
			if logged == "" {
				breakListener(t, listenerAt(t, "control.sock"), "unix", filepath.Join(e.config.StateDir, "control.sock"))
			} else {
				found := regexp.MustCompile(logged + `.*(127\.0\.0\.1:(\d+))`).FindStringSubmatch(log)
				breakListener(t, listenerAt(t, found[2]), "tcp", found[1])
			}
			expect.Error(t, <-ended, name, "socket operation on non-socket")
			expect.NoError(t, ctx.Err())
		})
	}
}
