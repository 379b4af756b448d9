package request

import "fmt"

// A Setting is something that was to be read from GitHub.
type Setting struct {
	What string
	// Unsafe says how to mend it, if it was read and is not safe.
	Unsafe string
	// Unreadable says why it could not be read.
	Unreadable string
}

// A Fork is what GitHub says of the bot's fork.
type Fork struct {
	Repository
	ParentID int64
	Settings []Setting
}

// Objection says why nothing may be pushed to the fork, or is empty. vouched
// stands in for settings that cannot be read, and never for one that was.
func (f Fork) Objection(base Repository, botID int64, vouched bool) string {
	switch {
	case f.OwnerID != botID || f.ParentID != base.ID:
		return fmt.Sprintf("%s is not the bot's own fork of %s; move it away, and fork %[2]s as the bot", f.Name, base.Name)
	case f.Private != base.Private:
		return fmt.Sprintf("%s does not have the visibility of %s; delete it, and fork again", f.Name, base.Name)
	case f.Archived:
		return f.Name + " is archived; unarchive it"
	}
	for _, s := range f.Settings {
		if s.Unsafe != "" {
			return s.What + ": " + s.Unsafe
		}
	}
	for _, s := range f.Settings {
		if s.Unreadable != "" && !vouched {
			return fmt.Sprintf("%s cannot be read (%s); look yourself, and if all is well set assume_fork_safe = true", s.What, s.Unreadable)
		}
	}
	return ""
}
