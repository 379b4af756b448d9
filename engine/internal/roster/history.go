package roster

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/config"
)

// The JSON names in this file are part of the store's format.

// A Change says who made an edit, and what it replaced.
type Change struct {
	At   time.Time `json:"at"`
	By   string    `json:"by"`
	What string    `json:"what"`
	// Revision counts the changes. It is 0 in those that have no Values.
	Revision int     `json:"revision,omitempty"`
	Values   []Value `json:"values,omitempty"`
}

// A Value is one setting that a change altered. Old or New is empty where the setting was not edited.
type Value struct {
	Key string `json:"key"`
	Old string `json:"old"`
	New string `json:"new"`
}

// The history is one record, so the oldest changes go once it has either size.
const maxHistory, maxHistoryBytes = 1000, 4 << 20

// Latest is the revision of an edit that is made without regard to others.
const Latest = -1

// Revision is that of the last change.
func (e Edited) Revision() int {
	if len(e.History) == 0 {
		return 0
	}
	return e.History[0].Revision
}

// A ConflictError means that an edit would undo a change which its author has not seen.
type ConflictError struct {
	With Change
	// Unsaved are the values of the edit.
	Unsaved []Value
}

func (c *ConflictError) Error() string { return c.With.By + " " + c.With.What }

// Check fails with a [ConflictError] if going over to other edits alters a setting that has changed since a revision.
func (e Edited) Check(seen int, after config.Edits) error {
	return e.check(seen, differences(flatten(e.Edits), flatten(after)))
}

func (e Edited) check(seen int, values []Value) error {
	altered := func(theirs Value) bool {
		return slices.ContainsFunc(values, func(ours Value) bool { return ours.Key == theirs.Key })
	}
	for _, change := range e.History {
		if seen != Latest && change.Revision > seen && slices.ContainsFunc(change.Values, altered) {
			return &ConflictError{change, values}
		}
	}
	return nil
}

func (e *Edited) record(by, what string, values []Value) {
	e.History = slices.Insert(e.History, 0, Change{time.Now().UTC(), by, what, e.Revision() + 1, values})
	size := 0
	for i, change := range e.History {
		if i == maxHistory || size > maxHistoryBytes {
			e.History = e.History[:i]
			return
		}
		for _, v := range change.Values {
			size += len(v.Old) + len(v.New)
		}
	}
}

func differences(before, after map[string]string) (values []Value) {
	either := maps.Clone(before)
	maps.Copy(either, after)
	for _, key := range slices.Sorted(maps.Keys(either)) {
		if before[key] != after[key] {
			values = append(values, Value{key, before[key], after[key]})
		}
	}
	return values
}

// flatten spells out each edited setting.
func flatten(e config.Edits) map[string]string {
	values := map[string]string{"clean_reviews": number(e.CleanReviews)}
	for id, r := range e.Repositories {
		prefix := fmt.Sprintf("repositories.%d.", id)
		values[prefix+"commands"], values[prefix+"actors"] = list(r.Commands), list(r.Actors)
		values[prefix+"clean_reviews"] = number(r.CleanReviews)
		if r.Added != nil {
			values[prefix+"name"] = r.Added.Name
		}
	}
	for id, r := range e.Requesters {
		values[fmt.Sprintf("requesters.%d.clean_reviews", id)] = number(r.CleanReviews)
	}
	for name, text := range e.Instructions {
		values["instructions."+name] = text
	}
	for command, sources := range e.Skills {
		values[strings.TrimSuffix("skills."+command, ".")] = strings.Join(sources, "\n")
	}
	for _, p := range e.Policies {
		settings, _ := json.Marshal(p.Settings) // as the store spells them; they have been checked
		values["policies."+p.Name+".sha256"], values["policies."+p.Name+".settings"] = p.Digest, string(settings)
	}
	return values
}

func number(n *int) string {
	if n == nil {
		return ""
	}
	return strconv.Itoa(*n)
}

// list tells an empty list, which admits nothing, from none.
func list[T any](items []T) string {
	if items == nil {
		return ""
	}
	encoded, _ := json.Marshal(items) // names and numbers
	return string(encoded)
}
