package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	headerNamePattern  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)
	headerValuePattern = regexp.MustCompile(`^[ -~]+$`)
)

// reservedHeaders carry the key, or say how a request and its response are framed.
var reservedHeaders = []string{
	"authorization", "x-api-key", "host", "connection", "accept", "accept-encoding",
	"content-type", "content-length", "content-encoding", "transfer-encoding",
}

// headers checks those that an account adds to its requests.
func (l *loader) headers(key string, written map[string]string) map[string]string {
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		lower := strings.ToLower(name)
		switch key := member(key, name); {
		case !headerNamePattern.MatchString(name):
			l.fail(key, "must be the name of a header, such as anthropic-workspace-id")
		case slices.Contains(reservedHeaders, lower):
			l.fail(key, "is set by minion; remove it")
		case seen[lower]:
			l.fail(key, "is given twice, since letter case does not count; remove one")
		case !headerValuePattern.MatchString(written[name]):
			l.fail(key, "must be one line of ASCII text")
		}
		seen[lower] = true
	}
	return written
}
