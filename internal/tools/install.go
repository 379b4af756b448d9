// Package tools finds the AI CLIs, and installs pinned copies of them in the
// user's cache.
package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/minion-appliance/minion/internal/modelapi"
)

// The versions that Install fetches. The digests in pins change with them.
const (
	codexVersion  = "0.177.3"
	claudeVersion = "2.1.358"
)

// A pin is the npm package that holds a CLI's native build for one platform.
// @openai/codex and @anthropic-ai/claude-code are launchers that depend on
// these; taking the build directly runs no install script and needs no Node.
type pin struct {
	spec      string
	integrity string // as `npm view SPEC dist.integrity` prints it
}

var pins = map[string]pin{
	"codex linux/amd64":  {"@openai/codex@" + codexVersion + "-linux-x64", "sha512-l6avzBA53njl5CfebGNa2PN/sYb7QrNMgb598P9SRgpGmemNGVrt3IeW8Ov4ZCsZdMzkoZvl897mBzR+RjzRmg=="},
	"codex linux/arm64":  {"@openai/codex@" + codexVersion + "-linux-arm64", "sha512-UKpOueFYuSQzb9g004tLHgrGbTTBSQ9NVU5AOLxI+urQkaXayKKrEUj5SJtnmdmm8ADSboSICNIT3EUplwoXPA=="},
	"claude linux/amd64": {"@anthropic-ai/claude-code-linux-x64@" + claudeVersion, "sha512-hJzq7K+oWwLZAe6VlpCAvk2WE3ZQKybzSveBE3a+9VD5ICQHkoc+J5wu1aiabJuTafMImHES9i9CQYI6LfF1KA=="},
	"claude linux/arm64": {"@anthropic-ai/claude-code-linux-arm64@" + claudeVersion, "sha512-Ygp6cwBQruDgABJMGuNqU9vzBke06TY2XnS6TWr+7LgQfiKSBwqrrTFmKCICdVQRZIw1+Z8OToxAMqvUq+caEg=="},
}

// Version is the pinned version of a provider's CLI.
func Version(p modelapi.Provider) string {
	if p == modelapi.Claude {
		return claudeVersion
	}
	return codexVersion
}

func pinnedDir(p modelapi.Provider) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find the cache folder: %w; set XDG_CACHE_HOME", err)
	}
	return filepath.Join(cache, "minion", "tools", string(p)+"-"+Version(p)), nil
}

// Install returns the pinned copy of a CLI, and fetches it first if it is not
// there, after calling fetching. The copy appears whole or not at all, and
// concurrent callers share one download. A package that has a [Closure] fetches
// nothing, and its own copy is returned.
func Install(ctx context.Context, p modelapi.Provider, fetching func()) (CLI, error) {
	if sealed() {
		return Find(p, "")
	}
	if cli, ok := pinned(p); ok {
		return cli, nil
	}
	platform := runtime.GOOS + "/" + runtime.GOARCH
	want, ok := pins[string(p)+" "+platform]
	if !ok {
		return CLI{}, fmt.Errorf("no pinned %s for %s: the CLIs run in a Linux sandbox, on amd64 or arm64", p, platform)
	}
	dir, err := pinnedDir(p)
	if err != nil {
		return CLI{}, err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return CLI{}, fmt.Errorf("install %s: %w; set XDG_CACHE_HOME to a folder that you can write", p, err)
	}
	lock := flock.New(dir + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return CLI{}, fmt.Errorf("install %s: %w", p, err)
	}
	defer lock.Close()
	if cli, ok := pinned(p); ok {
		return cli, nil
	}
	fetching()
	if err := fetch(ctx, want, dir); err != nil {
		return CLI{}, fmt.Errorf("install %s %s: %w", p, Version(p), err)
	}
	cli, ok := pinned(p)
	if !ok {
		return CLI{}, fmt.Errorf("the package %s holds no %s program", want.spec, p)
	}
	return cli, nil
}

func fetch(ctx context.Context, want pin, dir string) error {
	stage := dir + ".partial"
	if err := errors.Join(os.RemoveAll(stage), os.Mkdir(stage, 0o755)); err != nil {
		return err
	}
	defer os.RemoveAll(stage)

	npm := exec.CommandContext(ctx, "npm", "pack", "--ignore-scripts", "--loglevel=error", want.spec)
	npm.Dir = stage
	if out, err := npm.CombinedOutput(); errors.Is(err, exec.ErrNotFound) {
		return errors.New("npm is not on PATH; install it, or name your own copy of the CLI in the configuration's `command`")
	} else if err != nil {
		return fmt.Errorf("npm pack %s: %w: %s", want.spec, err, bytes.TrimSpace(out))
	}
	archive := firstMatch(stage, "*.tgz")
	if archive == "" {
		return fmt.Errorf("npm pack %s wrote no archive", want.spec)
	}
	if err := unpack(archive, want.integrity, stage); err != nil {
		return err
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return os.Rename(filepath.Join(stage, "package"), dir)
}

// unpack checks an npm archive against its digest and writes its regular
// files below dir.
func unpack(archive, integrity, dir string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	digest := sha512.New()
	if _, err := io.Copy(digest, file); err != nil {
		return err
	}
	if got := "sha512-" + base64.StdEncoding.EncodeToString(digest.Sum(nil)); got != integrity {
		return fmt.Errorf("the download has the digest %s, not the pinned %s; check which registry npm uses", got, integrity)
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for entries := tar.NewReader(unzipped); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if header.Typeflag != tar.TypeReg || !strings.HasPrefix(header.Name, "package/") {
			continue
		}
		if err := writeEntry(root, header, entries); err != nil {
			return err
		}
	}
}

func writeEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	if err := root.MkdirAll(path.Dir(header.Name), 0o755); err != nil {
		return err
	}
	file, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, header.FileInfo().Mode().Perm()&0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Sync(), file.Close())
}
