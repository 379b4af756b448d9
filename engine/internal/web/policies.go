package web

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/policy"
	"github.com/minion-appliance/minion/engine/internal/roster"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks"
)

type policyRow struct {
	job.Policy
	Uploaded bool
	Failures []policy.Failure
}

func (v *visit) policies() error {
	var rows []policyRow
	current := v.Policies.Current()
	for i, p := range current {
		failures := slices.DeleteFunc(v.Policies.Failures(), func(f policy.Failure) bool { return f.Policy != p.Name })
		rows = append(rows, policyRow{p, i >= len(current)-len(v.Roster.Overlay().Edits.Policies), failures})
	}
	return show(v, "policies", "Policies", rows)
}

var policyName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

func (v *visit) editPolicies() error {
	v.editing.Lock()
	defer v.editing.Unlock()
	name, before := v.form("name"), v.Roster.Overlay().Edits.Policies
	at := slices.IndexFunc(before, func(p config.PolicyEdit) bool { return p.Name == name })
	after := slices.Clone(before)
	settings := json.RawMessage(cmp.Or(v.form("settings"), "{}"))
	if err := json.Unmarshal(settings, new(map[string]json.RawMessage)); err != nil || settings[0] != '{' {
		return invalid(`The settings must be a JSON object, such as {"zone": "UTC"}.`)
	}
	switch do := v.form("do"); {
	case do == "reload":
		if err := v.reloadPolicies(v.ctx); err != nil {
			return invalid("The old policies stay: %v.", err)
		}
		return v.edit(func(*config.Edits) (string, error) {
			return "reloaded the configuration file's policies" + v.sampleFailures(), nil
		})
	case do == "settings" && at >= 0:
		after[at].Settings = settings
		return v.usePolicies(before, after, "changed the settings of the policy "+name)
	case do == "remove" && at >= 0:
		return v.usePolicies(before, slices.Delete(after, at, at+1), "removed the policy "+name)
	case do == "settings" || do == "remove":
		return invalid("No policy of that name is uploaded any longer.")
	case do != "upload":
		return errNoSuchEdit
	case !policyName.MatchString(name):
		return invalid("A policy's name must be one word of letters, digits and . _ -")
	}
	digest, err := v.storeModule()
	if err != nil {
		return err
	}
	switch {
	case at < 0:
		after = append(after, config.PolicyEdit{Name: name, Digest: digest, Settings: settings})
	case v.form("settings") == "": // a new build keeps the settings
		after[at].Digest = digest
	default:
		after[at].Digest, after[at].Settings = digest, settings
	}
	err = v.usePolicies(before, after, fmt.Sprintf("uploaded the policy %s (%.12s)", name, digest))
	if err != nil && !slices.ContainsFunc(before, func(p config.PolicyEdit) bool { return p.Digest == digest }) {
		_ = roster.Modules(v.Store).Write(map[string]*[]byte{digest: nil}) // it would only take room
	}
	return err
}

func (v *visit) storeModule() (digest string, err error) {
	file, _, err := v.r.FormFile("module")
	if err != nil {
		return "", invalid("Choose a .wasm file; `minion policy build` makes one.")
	}
	defer file.Close()
	binary, err := io.ReadAll(file)
	if digest = policyhooks.Digest(binary); err == nil {
		err = roster.Modules(v.Store).Put(digest, binary)
	}
	return digest, err
}

// sampleFailures is what a notice adds about the policies that fail on their samples.
func (v *visit) sampleFailures() string {
	if err := v.Policies.TrySamples(); err != nil {
		return "; but " + text.Line(err.Error(), 500)
	}
	return ""
}

// usePolicies saves nothing that does not load, since that would stop the next start.
func (v *visit) usePolicies(before, after []config.PolicyEdit, what string) error {
	saved := v.Roster.Overlay().Edited
	wanted := saved.Edits
	wanted.Policies = after
	if err := saved.Check(v.seen(), wanted); err != nil { // before any job can be given them
		return err
	}
	ctx := context.WithoutCancel(v.ctx)
	if err := v.Policies.LoadUploaded(ctx, after); err != nil {
		return invalid("Nothing was changed: %v.", err)
	}
	what += v.sampleFailures()
	err := v.edit(func(e *config.Edits) (string, error) {
		e.Policies = after
		return what, nil
	})
	if err != nil {
		err = errors.Join(err, v.Policies.LoadUploaded(ctx, before))
	}
	return err
}
