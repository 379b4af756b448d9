package agent

import (
	"fmt"
	"slices"
	"strings"
)

// A Model is one entry of a CLI's catalogue.
type Model struct {
	ID      string
	Alias   string
	Efforts []string
	Hidden  bool // usable, but not suggested
}

// A Catalogue lists the models that a CLI knows, its default first.
type Catalogue []Model

// defaultEffort is used where the model has it. The CLIs' own defaults are
// tuned for a person who is waiting, and a review is worth more thought.
const defaultEffort = "high"

// Resolve checks a choice and fills in what it leaves out. Neither CLI refuses
// a bad one itself; the provider would, when a job is under way.
func (c Catalogue) Resolve(model, effort string) (string, string, error) {
	at := slices.IndexFunc(c, func(m Model) bool { return model == "" || m.ID == model || m.Alias == model })
	if at < 0 {
		var known []string
		for _, m := range c {
			if !m.Hidden && !slices.Contains(known, m.ID) {
				known = append(known, m.ID)
			}
		}
		return "", "", fmt.Errorf("the CLI does not know the model %q; choose one of %s, or set unlisted_model = true if your endpoint has it",
			model, strings.Join(known, ", "))
	}
	found := c[at]
	switch {
	case effort == "" && slices.Contains(found.Efforts, defaultEffort):
		effort = defaultEffort
	case effort != "" && len(found.Efforts) == 0:
		return "", "", fmt.Errorf("%s takes no effort; remove the setting", found.ID)
	case effort != "" && !slices.Contains(found.Efforts, effort):
		return "", "", fmt.Errorf("%s does not have the effort %q; choose one of %s", found.ID, effort, strings.Join(found.Efforts, ", "))
	}
	return found.ID, effort, nil
}
