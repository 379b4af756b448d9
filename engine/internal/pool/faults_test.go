//go:build linux

package pool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/wire"
	"github.com/minion-appliance/minion/internal/expect"
)

func TestSeparatorsInStringsDoNotCount(t *testing.T) {
	expect.Equal(t, "commas", separators([]byte(`{"a,\",":"\\","b":[1,2]}`)), 2)
}

func TestPollAfterABreakIsAnsweredAtOnce(t *testing.T) {
	t.Parallel()
	s := newStage(t, 600, twoWorkers)
	p := s.puppet(s.token("a")).join(`{}`)
	expect.Equal(t, "status", await(t, begin(func() (int, error) { return p.post(wire.PollRoute, `{"at_once":true}`), nil })).value, 200)
}

func TestWorkerThatCannotOpenAJobComesLast(t *testing.T) {
	t.Parallel()
	s := newStage(t, 60, `workers = [{ name = "a" }, { name = "b" }]`)
	faulty, j := s.puppet(s.token("a")).join(`{}`), s.job(1, "fix")
	place, change := s.place(j), s.change()
	opened := begin(func() (executor.Workspace, error) { return place.Open(t.Context(), change, true) })
	route, _ := faulty.next()
	faulty.post(route+wire.ResultRoute, `{"error":{"message":"the disk is full"}}`)
	expect.Contains(t, fmt.Sprint(await(t, opened).err), "the disk is full")
	s.Release(j.ID)

	s.puppet(s.token("b")).join(`{}`)
	expect.Equal(t, "the retry's worker", s.place(j).(remote).session.name, "b")
}

func TestUnreadableTokenIsNotRevoked(t *testing.T) {
	t.Parallel()
	s := newStage(t, 60, twoWorkers)
	p := s.puppet(s.token("a")).join(`{}`)
	s.setting.Lock()
	file := digestFile(s.config, "a")
	expect.NoError(t, errors.Join(os.Remove(file), os.Mkdir(file, 0o700)))
	s.setting.Unlock()
	s.refreshTokens(t.Context())
	expect.Equal(t, "its poll", p.post(wire.PollRoute, `{"at_once":true}`), 200)
}

func TestUnfinishedMessagesOfOneTokenAreBounded(t *testing.T) {
	t.Parallel()
	s := newStage(t, 60, twoWorkers)
	p, statuses := s.puppet(s.token("b")), make(chan int, 9)
	for range cap(statuses) { // one more than four sessions may have
		endless, _ := io.Pipe()
		defer endless.Close()
		go func() {
			if resp, err := p.client.Do(p.request(http.MethodPut, wire.SessionRoute, endless)); err == nil {
				statuses <- resp.StatusCode
				resp.Body.Close()
			}
		}()
	}
	expect.Equal(t, "the first answer", await(t, statuses), http.StatusTooManyRequests)
}

func TestCancelledLauncherLeavesNoChild(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	held, holder, err := os.Pipe()
	expect.NoError(t, err)
	defer held.Close()
	cmd := exec.CommandContext(ctx, "sh", "-c", "(trap '' TERM; echo; sleep 600) & wait")
	cmd.Stdout = holder
	ran := begin(func() (bool, error) { return true, runAsGroup(cmd) })
	_, err = held.Read(make([]byte, 1))
	expect.NoError(t, err)
	cancel()
	await(t, ran)
	holder.Close()
	expect.NoError(t, await(t, begin(func() ([]byte, error) { return io.ReadAll(held) })).err)
}
