package audit

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf16"

	"golang.org/x/text/unicode/norm"

	"github.com/minion-appliance/minion/internal/text"
)

// formats are the rules for strings that the schemas name. An error completes
// a sentence whose subject is the string.
var formats = map[string]func(string) error{
	"text":          checkText,
	"ledger-text":   func(s string) error { return checkTrimmed(s, 4096) },
	"canonical-ref": checkRef,
	"path":          checkPath,
	"agent":         checkAgent,
}

var (
	agentID       = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`)
	windowsDevice = regexp.MustCompile(`(?i)^(con|prn|aux|nul|conin\$|conout\$|clock\$|(com|lpt)[1-9¹²³]) *(\.|$)`)
)

func blank(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsSpace(r) && !text.Invisible(r) })
}

func checkText(s string) error {
	if blank(s) {
		return errors.New("is blank")
	}
	return nil
}

func checkTrimmed(s string, maxLength int) error {
	switch {
	case blank(s):
		return errors.New("is blank")
	case s != strings.TrimSpace(s):
		return errors.New("is not trimmed")
	case len(s) > maxLength && len(utf16.Encode([]rune(s))) > maxLength:
		return fmt.Errorf("is longer than %d UTF-16 units", maxLength)
	}
	return nil
}

func checkName(s string, maxLength int) error {
	if strings.ContainsAny(s, "\t\n") || strings.ContainsFunc(s, text.Invisible) {
		return errors.New("has an invisible character")
	}
	return checkTrimmed(s, maxLength)
}

func checkRef(s string) error {
	if err := checkName(s, 1024); err != nil {
		return err
	}
	if !norm.NFC.IsNormalString(s) {
		return errors.New("is not in NFC")
	}
	return nil
}

func checkPath(s string) error {
	if err := checkName(s, 4096); err != nil {
		return err
	}
	if s[0] == '/' || s[0] == '~' || strings.ContainsAny(s, `\:`) {
		return errors.New("is not a relative path with forward slashes")
	}
	for segment := range strings.SplitSeq(s, "/") {
		if segment == "" || strings.TrimRight(segment, ". ") != segment {
			return errors.New("has a segment that is empty or ends in a dot or a space")
		}
		if windowsDevice.MatchString(segment) {
			return errors.New("names a Windows device")
		}
	}
	return nil
}

func checkAgent(s string) error {
	if !agentID.MatchString(s) || windowsDevice.MatchString(s) {
		return errors.New("is not an agent ID")
	}
	return nil
}
