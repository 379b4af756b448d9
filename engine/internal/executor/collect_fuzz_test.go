package executor

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
)

// collection writes files as collectScript does.
func collection(files ...job.File) []byte {
	var list, contents []byte
	for _, f := range files {
		list = fmt.Appendf(list, ":%06s %06s old new M\x00%s\x00", f.OldMode, f.Mode, f.Path)
		if f.Mode == git.Regular || f.Mode == git.Executable {
			contents = fmt.Appendf(contents, "new blob %d\n%s\n", len(f.Data), f.Data)
		}
	}
	return append(append(list, 0), contents...)
}

// FuzzParseCollection takes its input both as a sandbox's output, from which
// nothing may be made up, and as a file's name and content, which must survive.
func FuzzParseCollection(f *testing.F) {
	one := collection(job.File{Path: []byte("a\nb"), Mode: git.Regular, Data: []byte("\n\x00x")}, job.File{Path: []byte("gone"), OldMode: git.Link})
	for _, output := range []string{
		"", "\x00", string(one), string(one[:len(one)-2]), string(one) + "more",
		strings.Replace(string(one), "blob 3", "blob 2", 1),
		strings.Replace(string(one), "blob 3", "blob -1", 1),
		strings.Replace(string(one), "blob 3", "blob 9223372036854775807", 1),
		strings.Replace(string(one), "blob 3", "missing", 1),
	} {
		f.Add([]byte(output))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		if files, err := parseCollection(bytes.NewBuffer(input)); err == nil {
			size, last := 0, []byte{0}
			for _, file := range files {
				size += len(file.Path) + len(file.Data)
				expect.Contains(t, string(input), "\x00"+string(file.Path)+"\x00")
				if file.Data != nil {
					last = fmt.Appendf(nil, "\n%s\n", file.Data)
					expect.Contains(t, string(input), string(last))
				}
			}
			expect.Equal(t, "it holds no more than it read", size < len(input), true)
			expect.Equal(t, "nothing is left over", bytes.HasSuffix(input, last), true)
		}

		files := []job.File{
			{Path: append([]byte("a"), bytes.ReplaceAll(input, []byte{0}, nil)...), Mode: git.Executable, OldMode: git.Regular, Data: append([]byte{}, input...)},
			{Path: []byte("link"), Mode: git.Link},
			{Path: []byte("last"), Mode: git.Regular, Data: []byte("last")},
		}
		parsed, err := parseCollection(bytes.NewBuffer(collection(files...)))
		expect.NoError(t, err)
		expect.Equal(t, "the files", parsed, files)
	})
}
