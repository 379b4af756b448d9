package executor

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/engine/internal/source"
	"github.com/minion-appliance/minion/internal/git"
)

// collectScript prints three lists: some of the new text files that Git ignores, what
// `git diff-index --raw -z` says, and the new contents as `git cat-file --batch`
// gives them. A NUL ends each of the first two. Its index and objects are
// its own, and its settings come from a .git that no call could write.
const collectScript = `set -e
cd ` + source.CheckoutPath + `
mkdir /tmp/objects
export GIT_INDEX_FILE=/tmp/index GIT_OBJECT_DIRECTORY=/tmp/objects GIT_ALTERNATE_OBJECT_DIRECTORIES="$PWD/.git/objects"
git read-tree HEAD
# Git would pass over an edit within a submodule, and a .git in a tracked folder.
git ls-files -s -z | sed -zn 's,^160000 [^\t]*\t,./,p' | xargs -0r sh -c 'test -z "$(find "$@" -mindepth 1 -print -quit)"' sh
find . -mindepth 2 -name .git -prune -exec sh -c 'for p; do git check-ignore -q "${p%/*}" || exit; done' sh {} +
# What setup fetched stays out, even if .gitignore has changed.
if [ -d /fetched ]; then git -C /fetched` + source.CheckoutPath + ` ls-files -z --others --ignored --exclude-standard; fi >/tmp/fetched
# Git would read a huge file to its end before anything could refuse it.
find . -path ./.git -prune -o -type f -size "+$1c" -exec sh -c 'for p; do
	test "$(git cat-file -s "HEAD:$p" 2>/dev/null)" = "$(wc -c <"$p")" || git check-ignore -q "$p" || grep -qzxFe "${p#./}" /tmp/fetched || exit
done' sh {} + || exit "$2"
git -c core.protectNTFS=true -c core.protectHFS=true add --all
git update-index -z --force-remove --stdin </tmp/fetched
# A folder with a CACHEDIR.TAG says that it holds nothing of value.
find . -name CACHEDIR.TAG -printf '%h/\0' | sed -z 's,^\./,:(exclude\,literal),' |
	xargs -0 git ls-files -z --others --ignored --exclude-standard -- . | LC_ALL=C sort -zu >/tmp/ignored
LC_ALL=C sort -z /tmp/fetched | LC_ALL=C comm -z -23 /tmp/ignored - | sed -z 's,^,./,' |
	xargs -0r grep -IlZs --devices=skip . | head -z -n 20000
printf '\0'
git diff-index --cached --raw -z --no-renames HEAD
printf '\0'
git diff-index --cached --raw --no-renames HEAD | while read -r _ mode _ id _; do
	case $mode in 100*) echo "$id" ;; esac
done | git cat-file --batch`

const (
	// hugeFileBytes keeps the files few for which collectScript starts processes.
	hugeFileBytes = 64 << 20
	// hugeFileStatus is its exit status if one of them is a part of the change.
	hugeFileStatus = 90
	// ignoredListBytes is the room for its list of ignored files.
	ignoredListBytes = 4 << 20
)

func (w *workspace) Collect(ctx context.Context, terms job.FixTerms) (job.Edits, error) {
	spec := w.local.jail([]string{"sh", "-c", collectScript, "sh", strconv.Itoa(max(terms.MaxBytes, hugeFileBytes)), strconv.Itoa(hugeFileStatus)})
	for _, m := range slices.Concat(w.mounts, w.fetched()) {
		m.Writable = false
		spec.Mounts = append(spec.Mounts, m)
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	output := &boundedBuffer{left: terms.MaxFileBytes() + terms.MaxFiles*4096 + ignoredListBytes, overflow: func() { end(source.TooLarge(terms)) }}
	if err := cmp.Or(w.run(ctx, spec, http.NotFoundHandler(), output), context.Cause(ctx)); err != nil {
		if ctx.Err() != nil {
			return job.Edits{}, context.Cause(ctx)
		}
		if exit, exited := errors.AsType[*exec.ExitError](err); exited && exit.ExitCode() == hugeFileStatus {
			return job.Edits{}, source.TooLarge(terms)
		}
		fault := Unrecordable(err)
		fault.Unverified = w.inUse
		return job.Edits{}, fault
	}
	ignored := parseIgnored(&output.data)
	files, err := parseCollection(&output.data)
	if err != nil {
		return job.Edits{}, job.Fail(job.BadChange, "read the changes: %w", err)
	}
	if terms.TooMuch(files) {
		return job.Edits{}, source.TooLarge(terms)
	}
	return job.Edits{Files: files, Ignored: summarize(ignored)}, nil
}

// summarize shortens a list of paths. A folder with many entries stands for all of them, so that it hides no other.
func summarize(paths []string) []string {
	const manyEntries, maxPaths = 10, 100
	entries := map[string]map[string]bool{}
	for _, name := range paths {
		for ; path.Dir(name) != name; name = path.Dir(name) {
			if entries[path.Dir(name)] == nil {
				entries[path.Dir(name)] = map[string]bool{}
			}
			entries[path.Dir(name)][name] = true
		}
	}
	var short []string
	for _, name := range paths {
		for folder := path.Dir(name); path.Dir(folder) != folder; folder = path.Dir(folder) {
			if len(entries[folder]) > manyEntries {
				name = folder + "/"
			}
		}
		short = append(short, name)
	}
	short = slices.Compact(short)
	return short[:min(len(short), maxPaths)]
}

// parseIgnored takes the first of collectScript's lists off its output.
func parseIgnored(output *bytes.Buffer) (paths []string) {
	for {
		name, err := output.ReadString(0)
		if err != nil || name == "\x00" {
			return paths
		}
		paths = append(paths, strings.TrimPrefix(name[:len(name)-1], "./"))
	}
}

// Unrecordable is the refusal of a checkout whose changes Git cannot collect.
func Unrecordable(cause error) *job.Fault {
	fault := job.Fail(job.BadChange, "collect the changes: %w", cause)
	fault.Note = "Git cannot record it; it may have an edit in a submodule, a nested repository, a spelling of .git or a file that cannot be read"
	return fault
}

type boundedBuffer struct {
	data     bytes.Buffer
	left     int
	overflow func()
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.left -= len(p); b.left < 0 {
		b.overflow()
		return 0, ErrOutput
	}
	return b.data.Write(p)
}

func parseCollection(output *bytes.Buffer) (files []job.File, err error) {
	most, in := output.Len(), bufio.NewReader(output)
	mode := func(written string) string { return strings.TrimPrefix(strings.TrimPrefix(written, ":"), "000000") }
	for {
		about, err := in.ReadString(0)
		if about == "\x00" {
			break
		}
		name, nameErr := in.ReadBytes(0)
		fields := strings.Fields(about)
		if err != nil || nameErr != nil || len(fields) != 5 {
			return nil, errors.New("the list of paths is malformed")
		}
		files = append(files, job.File{Path: name[:len(name)-1], OldMode: mode(fields[0]), Mode: mode(fields[1])})
	}
	for i, f := range files {
		if f.Mode != git.Regular && f.Mode != git.Executable {
			continue
		}
		var id string
		var size int
		if _, err := fmt.Fscanf(in, "%s blob %d\n", &id, &size); err != nil || size < 0 || size > most {
			return nil, errors.New("a file's content is missing")
		}
		data := make([]byte, size+1) // with Git's line break
		if _, err := io.ReadFull(in, data); err != nil || data[size] != '\n' {
			return nil, errors.New("a file's content does not have its stated size")
		}
		files[i].Data = data[:size]
	}
	if _, err := in.ReadByte(); err == nil {
		return nil, errors.New("there is content that belongs to no path")
	}
	return files, nil
}
