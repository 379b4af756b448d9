package agent

import (
	"regexp"
	"slices"
	"strings"
)

var optionPattern = regexp.MustCompile(`--[a-zA-Z][a-zA-Z-]*`)

// Lacking lists the options that calls need, and that the output of a CLI's Help does not have.
func Lacking(cli CLI, help string) (lacking []string) {
	offered := optionPattern.FindAllString(help, -1)
	if len(offered) == 0 {
		return nil // it is no help text
	}
	for _, arg := range cli.Call(Run{Effort: defaultEffort, Resume: "session"}, "").Args {
		if strings.HasPrefix(arg, "--") && !slices.Contains(offered, arg) {
			lacking = append(lacking, arg)
		}
	}
	return lacking
}
