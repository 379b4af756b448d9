package audit

import (
	"net/url"
	"slices"
	"strings"
)

// A unit is what is read of an item of coverage-ledger.json once it fits its schema.
type unit struct {
	labels
	review
	ID            string                   `json:"coverage_id"`
	Refs          labels                   `json:"canonical_refs"`
	StartingPaths []string                 `json:"starting_paths"`
	Selected      []string                 `json:"selected_companion_blocks"`
	Excluded      []struct{ Block string } `json:"excluded_blocks"`
	Attempts      []review
}

type labels struct {
	Surface, Boundary, Subsystem string
	AttackClass                  string `json:"attack_class"`
	Lifecycle                    string
}

// A review is one agent's work on a unit: the latest, or an earlier attempt.
type review struct {
	Wave          int
	Status        string
	Agent         string   `json:"agent_id"`
	ReviewedPaths []string `json:"reviewed_paths"`
	Checks        []check  `json:"local_checks"`
	Fingerprints  []string `json:"result_fingerprints"`
	Unresolved    []string
}

type check struct {
	Agent            string   `json:"agent_id"`
	ReviewedPaths    []string `json:"reviewed_paths"`
	Method, Artifact string
}

// readLedger reads the ledger of a run that claims to be complete.
func readLedger(files map[string][]byte) ([]unit, error) {
	units, err := readArray[unit](files, ledgerFile, maxUnits, unitSchema())
	if err != nil {
		return nil, err
	}
	labelled := map[labels]int{}
	for i, u := range units {
		at := place{file: ledgerFile}.in(i)
		if i > 0 && units[i-1].ID >= u.ID {
			return nil, at.in("coverage_id").invalid("coverage IDs must be unique and sorted")
		}
		if other, taken := labelled[u.labels]; taken {
			return nil, at.invalid("unit %d has the same labels", other)
		}
		labelled[u.labels] = i
		if err := u.validate(at); err != nil {
			return nil, err
		}
	}
	return units, nil
}

func (u unit) validate(at place) error {
	if (u.Lifecycle == "") != (u.Refs.Lifecycle == "") {
		return at.in("canonical_refs").invalid("must have a lifecycle exactly when the unit has one")
	}
	if want := u.Refs.coverageID(); u.ID != want {
		return at.in("coverage_id").invalid("does not follow from canonical_refs, want %s", want)
	}
	for i, excluded := range u.Excluded {
		if slices.Contains(u.Selected, excluded.Block) {
			return at.in("excluded_blocks", i).invalid("the block is also selected")
		}
	}
	if err := u.review.validate(at); err != nil {
		return err
	}
	return u.checkAttempts(at)
}

func (l labels) coverageID() string {
	refs := []string{l.Surface, l.Boundary, l.Subsystem, l.AttackClass}
	if l.Lifecycle != "" {
		refs = append(refs, l.Lifecycle)
	}
	for i, ref := range refs {
		refs[i] = strings.ReplaceAll(url.QueryEscape(ref), "+", "%20")
	}
	return strings.Join(refs, "::")
}

// checkAttempts wants each wave in new hands, with new artifacts.
func (u unit) checkAttempts(at place) error {
	retired := map[string]bool{}
	wave := 0
	for i, attempt := range u.Attempts {
		at := at.in("attempts", i)
		if attempt.Wave <= wave || attempt.Wave >= u.Wave {
			return at.in("wave").invalid("waves must rise and stay below the unit's")
		}
		wave = attempt.Wave
		if err := attempt.validate(at); err != nil {
			return err
		}
		if err := attempt.checkFresh(retired, at); err != nil {
			return err
		}
		retired[attempt.Agent] = true
		for _, c := range attempt.Checks {
			if c.Artifact != "" {
				retired[c.Artifact] = true
			}
		}
	}
	return u.checkFresh(retired, at)
}

// checkFresh takes agents and artifacts in one set: only the latter have slashes.
func (r review) checkFresh(retired map[string]bool, at place) error {
	if retired[r.Agent] {
		return at.in("agent_id").invalid("%s owned an earlier attempt", r.Agent)
	}
	for i, c := range r.Checks {
		if retired[c.Agent] || retired[c.Artifact] {
			return at.in("local_checks", i).invalid("its agent or artifact belongs to an earlier attempt")
		}
	}
	return nil
}

func (r review) validate(at place) error {
	if err := r.checkStatus(at); err != nil {
		return err
	}
	var checked []string
	for i, c := range r.Checks {
		folder := "agents/" + c.Agent + "/artifacts/"
		switch at := at.in("local_checks", i, "artifact"); {
		case c.Method == "source" && c.Artifact != "":
			return at.invalid("must be null for a source check")
		case c.Method == "local" && !strings.HasPrefix(c.Artifact, folder):
			return at.invalid("must be under %s", folder)
		}
		checked = append(checked, c.ReviewedPaths...)
	}
	slices.Sort(checked)
	if !slices.Equal(slices.Compact(checked), slices.Sorted(slices.Values(r.ReviewedPaths))) {
		return at.in("reviewed_paths").invalid("must be the union of the checks' paths")
	}
	return nil
}

// checkStatus wants just the fields filled that the status calls for.
func (r review) checkStatus(at place) error {
	if r.Status == "planned" || r.Status == "in_progress" {
		return at.in("status").invalid("a complete run has no unit that is %s", r.Status)
	}
	covered, candidate := r.Status == "covered", r.Status == "candidate"
	reviewed := covered || candidate || r.Status == "blocked"
	unresolved := len(r.Unresolved) > 0
	for _, field := range []struct {
		name         string
		filled, want bool
	}{
		{"agent_id", r.Agent != "", reviewed},
		{"reviewed_paths", len(r.ReviewedPaths) > 0, reviewed},
		{"local_checks", len(r.Checks) > 0, reviewed},
		{"result_fingerprints", len(r.Fingerprints) > 0, candidate},
		{"unresolved", unresolved, !covered && (!candidate || unresolved)}, // a candidate may have either
	} {
		if field.filled && !field.want {
			return at.in(field.name).invalid("must be empty when the status is %s", r.Status)
		}
		if field.want && !field.filled {
			return at.in(field.name).invalid("must not be empty when the status is %s", r.Status)
		}
	}
	return nil
}
