package agent

import (
	"regexp"
	"slices"
	"strings"
)

var optionPattern = regexp.MustCompile(`--[a-zA-Z][a-zA-Z-]*`)

// Lacking lists the options that calls need, and that the output of a CLI's
// Help does not have. Output that has none of them is another program's, and tells nothing.
func Lacking(cli CLI, help string) (lacking []string) {
	offered, recognised := optionPattern.FindAllString(help, -1), false
	for _, arg := range cli.Call(Run{Effort: defaultEffort, Resume: "session"}, "").Args {
		if slices.Contains(offered, arg) {
			recognised = true
		} else if strings.HasPrefix(arg, "--") {
			lacking = append(lacking, arg)
		}
	}
	if !recognised {
		return nil
	}
	return lacking
}
