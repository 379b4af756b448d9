package executor

import (
	"path"

	"github.com/minion-appliance/minion/engine/internal/job"
)

// reads are what a program has seen of a checkout. Paths are relative to its root, which is ".".
type reads struct {
	// unknown says that the program may have seen anything: it has used Git, or could not be watched.
	unknown bool
	// opened holds the files that it has opened, moved or linked.
	opened map[string]bool
	// listed has each folder that the checkout had, and is true for those that the program has listed.
	listed map[string]bool
}

// affectedBy reports whether the program might have made something else, had the checkout had a change.
func (r reads) affectedBy(f job.File) bool {
	name := string(f.Path)
	if f.OldMode != "" {
		return r.unknown || r.opened[name]
	}
	folder := path.Dir(name)
	for _, existed := r.listed[folder]; !existed && folder != "."; _, existed = r.listed[folder] {
		folder = path.Dir(folder)
	}
	if !r.listed[folder] {
		return r.unknown
	}
	// Many tools list folders only to find their manifests, which are mostly in the root.
	// A build also opens the files beside the new one, or others of its kind.
	for other := range r.opened {
		if path.Ext(other) == path.Ext(name) || (folder != "." && path.Dir(other) == folder) {
			return true
		}
	}
	return r.unknown
}
