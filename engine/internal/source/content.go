package source

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os/exec"
	"strings"
)

// CountLines returns how many lines a file of Head has. A folder has none.
func (c *Change) CountLines(ctx context.Context, path string) (count int, exists bool, err error) {
	if _, isFile := c.sizes[path]; c.folders[path] || !isFile {
		return 0, c.folders[path], nil
	}
	err = c.mirror.Read(ctx, func(content io.Reader) error {
		for lines, continued := bufio.NewReader(content), false; ; {
			_, unfinished, err := lines.ReadLine()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if !continued {
				count++
			}
			continued = unfinished
		}
	}, "cat-file", "blob", c.Head+":"+path)
	return count, true, err
}

// AnyFile reports whether a text file of Head that has a word, in any letter
// case, satisfies test. It gives up after a thousand files, and skips large ones.
func (c *Change) AnyFile(ctx context.Context, word string, test func(content string) bool) (bool, error) {
	const maxFiles, maxBytes = 1000, 4 << 20
	listing, err := c.mirror.Run(ctx, "grep", "-l", "-z", "-I", "-i", "-F", "-e", word, c.Head)
	if exit, exited := errors.AsType[*exec.ExitError](err); exited && exit.ExitCode() == 1 {
		return false, nil
	} else if err != nil {
		return false, err
	}
	names := strings.Split(strings.TrimSuffix(listing, "\x00"), "\x00")
	for _, name := range names[:min(len(names), maxFiles)] {
		if c.sizes[strings.TrimPrefix(name, c.Head+":")] > maxBytes {
			continue
		}
		if content, err := c.mirror.Run(ctx, "cat-file", "blob", name); err != nil || test(content) {
			return err == nil, err
		}
	}
	return false, nil
}
