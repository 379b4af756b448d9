package folder

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/minion-appliance/minion/engine/internal/skill"
	"github.com/minion-appliance/minion/internal/disk"
)

//go:embed template
var template embed.FS

// New makes a folder to start from.
func New(dir string) error {
	if _, err := os.Lstat(dir); err == nil {
		return fmt.Errorf("%s exists already; choose another name", dir)
	}
	files, _ := fs.Sub(template, "template") // the name is sound
	return os.CopyFS(dir, files)
}

const provenanceFile = ".minion-source.json"

// notInstalled are where minih keeps what its runs leave, and each tool's own record.
var notInstalled = []string{"runs", "inbox", "state", ".minih-source.json", provenanceFile}

// Provenance says where an installed agent came from. Its JSON is a stored format.
type Provenance struct {
	Source      string    `json:"source"`
	Commit      string    `json:"commit,omitempty"`
	InstalledAt time.Time `json:"installed_at"`
	// Files has each one's SHA-256.
	Files map[string]string `json:"files"`
}

func digests(files map[string][]byte) map[string]string {
	sums := map[string]string{}
	for name, data := range files {
		sums[name] = fmt.Sprintf("%x", sha256.Sum256(data))
	}
	return sums
}

// Origin returns nil for a folder that was not installed. drift names what has changed in it since.
func Origin(ctx context.Context, dir string) (p *Provenance, drift []string, err error) {
	data, err := os.ReadFile(filepath.Join(dir, provenanceFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	} else if err := errors.Join(err, json.Unmarshal(data, &p)); err != nil || p == nil {
		return nil, nil, fmt.Errorf("%s is damaged; install the agent again, with --force", filepath.Join(dir, provenanceFile))
	}
	files, _, err := skill.Fetch(ctx, dir, notInstalled...)
	now := digests(files)
	for name, sum := range now {
		if was, had := p.Files[name]; !had {
			drift = append(drift, name+" was added")
		} else if was != sum {
			drift = append(drift, name+" was changed")
		}
	}
	for name := range p.Files {
		if now[name] == "" {
			drift = append(drift, name+" was removed")
		}
	}
	slices.Sort(drift)
	return p, drift, err
}

var shortSource = regexp.MustCompile(`^github:([^/#:]+/[^/#:]+)(?:#([^:]+))?:(.+)$`)

// Source gives a source its one spelling.
func Source(written string) (string, error) {
	if parts := shortSource.FindStringSubmatch(written); parts != nil {
		written = fmt.Sprintf("https://github.com/%s/tree/%s/%s", parts[1], cmp.Or(parts[2], "HEAD"), parts[3])
	}
	if strings.Contains(written, "://") || strings.HasPrefix(written, "github:") {
		return strings.TrimRight(written, "/"), nil
	}
	return filepath.Abs(written)
}

// Install makes dir a copy of a source, whole or not at all. Unless it is
// forced, it replaces only an unchanged copy of the same source.
func Install(ctx context.Context, source, dir string, force bool) error {
	_, absent := os.Lstat(dir)
	switch p, drift, err := Origin(ctx, dir); {
	case source == dir:
		return fmt.Errorf("%s is in its place already", dir)
	case absent != nil || force:
	case err != nil:
		return err
	case p == nil || p.Source != source:
		return fmt.Errorf("%s did not come from there; choose another --name, or replace it with --force", dir)
	case drift != nil:
		return fmt.Errorf("in %s, %s; --force replaces that", dir, strings.Join(drift, ", "))
	}
	files, commit, err := skill.Fetch(ctx, source, notInstalled...)
	if err != nil {
		return fmt.Errorf("%s: %w", source, err)
	} else if files[promptFile] == nil {
		return fmt.Errorf("%s has no %s; name the agent's own folder", source, promptFile)
	}
	if files[provenanceFile], err = json.MarshalIndent(Provenance{source, commit, time.Now().UTC(), digests(files)}, "", "  "); err != nil {
		return err
	}
	draft := filepath.Join(filepath.Dir(dir), ".draft-"+rand.Text())
	defer os.RemoveAll(draft) // after the exchange, it is the old copy
	for name, data := range files {
		path := filepath.Join(draft, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), disk.Replace(path, data), os.Chmod(path, 0o644)); err != nil {
			return err
		}
	}
	if _, err := Load(draft); err != nil {
		return errors.New(strings.ReplaceAll(err.Error(), draft, source))
	} else if absent != nil {
		return os.Rename(draft, dir)
	}
	if err := disk.Exchange(draft, dir); err != nil {
		return err
	}
	for _, name := range notInstalled[:3] {
		_ = os.Rename(filepath.Join(draft, name), filepath.Join(dir, name)) // most folders have none
	}
	return nil
}
