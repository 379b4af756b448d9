package source

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/internal/disk"
)

// A Snapshot names all that a change's checkouts have. Its JSON is part of the worker protocol.
type Snapshot struct {
	Base string `json:"base"`
	Head string `json:"head"`
	// Refs has a line "ID NAME" for each.
	Refs string `json:"refs"`
}

// Snapshot describes the change for another host.
func (c *Change) Snapshot() Snapshot { return Snapshot{c.Base, c.Head, c.refs} }

// tips returns the objects from which all of the snapshot can be reached.
func (s Snapshot) tips() []string {
	tips := []string{s.Head, s.Base}
	for line := range strings.Lines(s.Refs) {
		id, _, _ := strings.Cut(line, " ")
		tips = append(tips, id)
	}
	slices.Sort(tips)
	return slices.DeleteFunc(slices.Compact(tips), func(id string) bool { return !isCommitID(id) })
}

// maxHaves is how many tips a worker remembers, and tells of.
const maxHaves = 20_000

// Pack writes those of the change's objects that cannot be reached from haves,
// which are a stranger's word. Nothing else of the mirror can be asked for.
func (c *Change) Pack(ctx context.Context, haves []string, w io.Writer) error {
	var asked, revisions strings.Builder
	for _, id := range haves {
		if isCommitID(id) {
			fmt.Fprintln(&asked, id)
		}
	}
	known, err := c.mirror.Feed(ctx, strings.NewReader(asked.String()), "cat-file", "--batch-check=%(objectname)")
	if err != nil {
		return err
	}
	fmt.Fprintln(&revisions, strings.Join(c.Snapshot().tips(), "\n"))
	for id := range strings.SplitSeq(known, "\n") {
		if isCommitID(id) { // the others are followed by "missing"
			fmt.Fprintln(&revisions, "^"+id)
		}
	}
	return c.mirror.Pipe(ctx, strings.NewReader(revisions.String()), w, "pack-objects", "--quiet", "--revs", "--thin", "--delta-base-offset", "--stdout")
}

// havesFile lists the tips of the snapshots that a worker's mirror has whole, newest first.
const havesFile = "minion-haves"

// Receive is Fetch for a worker. If its mirror lacks any of the snapshot,
// download must pass to read what Pack writes for haves.
func (m *Mirrors) Receive(ctx context.Context, id int64, s Snapshot, download func(haves []string, read func(pack io.Reader) error) error) (*Change, error) {
	mirror, err := m.take(ctx, id)
	if err != nil {
		return nil, err
	}
	defer func() { <-mirror.turn }()
	if err := mirror.use(ctx); err != nil {
		return nil, err
	}
	listed, _ := os.ReadFile(filepath.Join(mirror.GitDir, havesFile)) // a new mirror has none
	tips, haves := s.tips(), strings.Fields(string(listed))
	others := slices.DeleteFunc(slices.Clone(haves), func(id string) bool {
		_, found := slices.BinarySearch(tips, id)
		return found
	})
	if len(haves)-len(others) < len(tips) {
		if err := download(haves, func(pack io.Reader) error {
			_, err := mirror.Feed(ctx, pack, "index-pack", "--stdin", "--fix-thin")
			return err
		}); err != nil {
			return nil, err
		}
		haves = slices.Concat(tips, others)
		if err := disk.Replace(filepath.Join(mirror.GitDir, havesFile), []byte(strings.Join(haves[:min(len(haves), maxHaves)], "\n"))); err != nil {
			return nil, err
		}
		mirror.overgrown = m.limits.checkHistory(mirror.size()) != nil
	}
	change := &Change{Base: s.Base, Head: s.Head, refs: s.Refs, mirror: mirror.Repo}
	mirror.lend(change)
	return change, nil
}

// Distrust has the next Receive ask for everything, since a mirror may be damaged.
func (m *Mirrors) Distrust(ctx context.Context, id int64) {
	if mirror, err := m.take(ctx, id); err == nil {
		_ = os.Remove(filepath.Join(mirror.GitDir, havesFile))
		mirror.overgrown = true // so it is deleted once no job uses it
		mirror.trim()
		<-mirror.turn
	}
}
