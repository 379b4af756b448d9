package source

import (
	"context"
	"errors"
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
// If it fails for damage, it mends that for the worker's next try.
func (c *Change) Pack(ctx context.Context, haves []string, w io.Writer) error {
	err := c.pack(ctx, haves, w)
	if c.Damaged(ctx, err) {
		return errors.Join(err, c.mend(ctx))
	}
	return err
}

func (c *Change) pack(ctx context.Context, haves []string, w io.Writer) error {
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

// A Download passes to read what Pack writes for haves.
type Download func(haves []string, read func(pack io.Reader) error) error

// Receive is Fetch for a worker. It downloads only if its mirror lacks any of the snapshot.
func (m *Mirrors) Receive(ctx context.Context, id int64, s Snapshot, download Download) (*Change, error) {
	mirror := m.find(id)
	if err := mirror.lock(ctx, func() bool { return false }); err != nil { // the orchestrator ends a download that stalls
		return nil, err
	}
	defer mirror.unlock()
	if err := mirror.update(ctx, s.Head, func() error { return mirror.receive(ctx, s.tips(), download) }); err != nil {
		return nil, err
	}
	change := &Change{Base: s.Base, Head: s.Head, refs: s.Refs}
	if err := m.lend(mirror, change); err != nil {
		return nil, err
	}
	if m.limits.checkHistory(mirror.size()) != nil {
		_ = mirror.discard() // its next use tries again
	}
	return change, nil
}

func (m *mirror) receive(ctx context.Context, tips []string, download Download) error {
	listed, _ := os.ReadFile(filepath.Join(m.GitDir, havesFile)) // a new mirror has none
	haves := strings.Fields(string(listed))
	others := slices.DeleteFunc(slices.Clone(haves), func(id string) bool {
		_, found := slices.BinarySearch(tips, id)
		return found
	})
	if len(haves)-len(others) >= len(tips) {
		return nil
	}
	if err := download(haves, func(pack io.Reader) error {
		_, err := m.Feed(ctx, pack, "index-pack", "--stdin", "--fix-thin")
		return err
	}); err != nil {
		return err
	}
	haves = slices.Concat(tips, others)
	return disk.Replace(filepath.Join(m.GitDir, havesFile), []byte(strings.Join(haves[:min(len(haves), maxHaves)], "\n")))
}
