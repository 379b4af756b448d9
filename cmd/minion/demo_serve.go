package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/rehearsal"
	"github.com/minion-appliance/minion/internal/rehearsal/hub"
	"github.com/minion-appliance/minion/internal/rehearsal/model"
)

// slowScene leaves a job running, to be watched and stopped.
var slowScene = rehearsal.Scene{Command: "review", Script: &model.Script{
	Run: slices.Repeat([]string{"sleep 4; git log --oneline -3", "sleep 4; git diff --stat HEAD~1"}, 25),
	Say: "The model is scripted, so it has taken its time and found nothing.",
}}

// demoDashboard serves rehearsed jobs until it is signalled.
func demoDashboard(stage *stageFlags, listen string) (err error) {
	if stage.Live {
		return usageError{errors.New("--serve runs several jobs, and only with the scripted model; leave out --live")}
	}
	scenes := append(slices.DeleteFunc(slices.Clone(rehearsal.Scenes), func(s rehearsal.Scene) bool { return s.StandIn }), slowScene)
	var playing atomic.Pointer[model.Script]
	stage.critic, stage.Script = stage.provider, func() (model.Script, error) {
		if script := playing.Load(); script != nil {
			return *script, nil
		}
		return model.Script{}, fs.ErrNotExist // the one that fits the pull request
	}
	for _, scene := range scenes {
		stage.Checks = cmp.Or(stage.Checks, scene.Checks)
	}
	if listen, err = freeAddress(listen); err != nil {
		return usageError{fmt.Errorf("--listen: %w; choose another address", err)}
	}
	ctx, stop := interruptible()
	defer stop()
	r, end, err := stage.startTemporary(ctx)
	if err != nil {
		return err
	}
	defer end()
	password := strings.ToLower(rand.Text()[:12])
	e, err := withDashboard(r, listen, password)
	if err != nil {
		return err
	}
	var beside sync.WaitGroup
	defer beside.Wait()
	defer stop()
	beside.Go(func() {
		r.Hub.Say(r.Pull, r.Stranger, "@"+r.Bot.Login+" review")
		r.Hub.Say(r.Issue, r.Writer, "@"+r.Bot.Login+" fix this, please")
		for i, scene := range scenes {
			playing.Store(scene.Script)
			r.Hub.Say(map[bool]*hub.Thread{true: r.Issue, false: r.Pull}[scene.OnIssue], r.Writer, "@"+r.Bot.Login+" "+scene.Command)
			announce := sync.OnceFunc(func() {
				if i == 0 { // the service is up
					fmt.Printf("GitHub is simulated and the model is scripted; the rest is real. Press Ctrl-C to end it.\n\n"+
						"  Dashboard  http://%s/\n  Name       admin\n  Password   %s\n\nOr sign in with GitHub or GitLab there, as %s.\n", listen, password, r.Writer.Login)
				}
			})
			follow(ctx, e.Tail, strconv.Itoa(i+1), func(engine.Line) { announce() })
		}
	})
	return e.Serve(ctx, nil)
}

// freeAddress gives a port of 0 a number, so that it can be printed.
func freeAddress(address string) (string, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func withDashboard(r *rehearsal.Rehearsal, listen, password string) (*engine.Engine, error) {
	hash, hashErr := engine.HashPassword(password)
	written, err := os.ReadFile(r.Config)
	if err := errors.Join(hashErr, err); err != nil {
		return nil, err
	}
	if err := os.WriteFile(r.Config, append(written, r.Dashboard(listen, hash)...), 0o600); err != nil {
		return nil, err
	}
	return engine.Load(r.Config, quietLogger())
}
