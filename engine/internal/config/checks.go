package config

import (
	"cmp"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/job"
)

// CheckTimeout is the default for a check.
const CheckTimeout = 10 * time.Minute

func (l *loader) checks(key string, written []fileCheck) (all []job.Check) {
	for i, f := range written {
		key := element(key, i)
		if !commandPattern.MatchString(f.ID) || slices.ContainsFunc(all, func(c job.Check) bool { return c.ID == f.ID }) {
			l.fail(key+".id", "must be one word of small letters, digits and hyphens, and differ from the others")
		}
		all = append(all, l.step(key, f.ID, fileStep{f.Command, f.Cwd, f.Timeout}))
	}
	return all
}

func (l *loader) step(key, id string, f fileStep) job.Check {
	if len(f.Command) == 0 || f.Command[0] == "" || (len(f.Command) == 1 && strings.Contains(f.Command[0], " ")) {
		l.fail(key+".command", `must be a program and its arguments, such as ["go", "test", "./..."]`)
	}
	dir := path.Clean(cmp.Or(f.Cwd, "."))
	if !filepath.IsLocal(dir) {
		l.fail(key+".cwd", "must be a folder within the repository")
	}
	return job.Check{ID: id, Command: f.Command, Dir: dir, Timeout: cmp.Or(f.Timeout, CheckTimeout)}
}

var hostPattern = regexp.MustCompile(`^([a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])(:\d{1,5})?$`)

func (l *loader) hosts(key string, written []string) (all []string) {
	for i, host := range written {
		if host = strings.ToLower(strings.TrimSpace(host)); !hostPattern.MatchString(host) {
			l.fail(element(key, i), "must be one host's whole name, with no scheme or *, and a port unless it is 443")
		} else if !strings.Contains(host, ":") || strings.HasSuffix(host, "]") {
			host += ":443"
		}
		all = append(all, host)
	}
	return all
}
