package skill

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/minion-appliance/minion/internal/git"
)

// folderURL splits GitHub's address of a folder into repository, ref and path.
var folderURL = regexp.MustCompile(`^((?:https://[^/@]+|http://127\.0\.0\.1:\d+)/[^/]+/[^/]+)/tree/(\w[^/:]*)/(.+)$`)

// Fetch reads the files of a folder, but for those below skipped. commit is empty for a local one.
func Fetch(ctx context.Context, source string, skipped ...string) (files map[string][]byte, commit string, err error) {
	t := tree{skipped: skipped}
	if filepath.IsAbs(source) {
		err = t.readFolder(source)
	} else if parts := folderURL.FindStringSubmatch(source); parts != nil {
		commit, err = t.readRepository(ctx, parts[1]+".git", parts[2], parts[3])
	} else {
		err = errors.New("name a local folder, or one on GitHub as https://github.com/OWNER/REPO/tree/REF/PATH")
	}
	return t.files, commit, err
}

func (t *tree) readFolder(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case entry.IsDir():
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return t.add(path, info.Mode().IsRegular(), info.Size(), func() ([]byte, error) { return root.ReadFile(path) })
	})
}

// readRepository sends no credentials, and checks nothing out.
func (t *tree) readRepository(ctx context.Context, url, ref, folder string) (commit string, err error) {
	dir, err := os.MkdirTemp("", "minion-skill-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	repo, err := git.Init(ctx, dir)
	if err != nil {
		return "", err
	}
	if _, err := repo.Run(ctx, "fetch", "--quiet", "--depth=1", "--no-tags", url, ref); err != nil {
		return "", fmt.Errorf("%w; the repository must be public, under its present name, and have %s", err, ref)
	}
	if commit, err = repo.Run(ctx, "rev-parse", "FETCH_HEAD^{commit}"); err != nil {
		return "", err
	}
	listing, err := repo.Run(ctx, "ls-tree", "-r", "-l", "-z", commit, "--", folder+"/")
	if err != nil {
		return "", err
	}
	for line := range strings.FieldsFuncSeq(listing, func(r rune) bool { return r == 0 }) {
		var mode, kind, id string
		var size int64
		about, path, _ := strings.Cut(line, "\t")
		_, _ = fmt.Sscan(about, &mode, &kind, &id, &size) // only a submodule has no size
		err := t.add(strings.TrimPrefix(path, folder+"/"), mode == git.Regular || mode == git.Executable, size, func() ([]byte, error) {
			var content bytes.Buffer
			err := repo.Pipe(ctx, nil, &content, "cat-file", "blob", id)
			return content.Bytes(), err
		})
		if err != nil {
			return "", err
		}
	}
	return commit, nil
}
