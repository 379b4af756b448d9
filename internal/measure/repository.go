package measure

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/git"
)

// Lines makes up that many lines of code, of about 40 bytes.
func Lines(dice *rand.Rand, count int) (lines []string) {
	for range count {
		lines = append(lines, fmt.Sprintf("\tvalue%d = combine(item%d, %d)\n", dice.IntN(100), dice.IntN(1000), dice.Int64N(1e12)))
	}
	return lines
}

// Repository makes a packed one, whose files have 4 KiB and lie 20 in a folder.
// After the first commit, each changes five lines in each of three files.
func Repository(b *testing.B, files, commits int) git.Repo {
	b.Helper()
	repo, err := git.Init(b.Context(), filepath.Join(b.TempDir(), "origin.git"))
	expect.NoError(b, err)
	stream, writer := io.Pipe()
	defer stream.Close()
	go func() { writer.CloseWithError(writeHistory(bufio.NewWriter(writer), files, commits)) }()
	_, err = repo.Feed(b.Context(), stream, "fast-import", "--quiet")
	expect.NoError(b, err)
	_, err = repo.Run(b.Context(), "repack", "-adfq")
	expect.NoError(b, err)
	return repo
}

func writeHistory(out *bufio.Writer, files, commits int) error {
	dice, contents := rand.New(rand.NewPCG(1, 2)), make([][]string, files)
	put := func(file int) {
		data := strings.Join(contents[file], "")
		fmt.Fprintf(out, "M 100644 inline part%d/package%d/file%d.go\ndata %d\n%s\n", file/400, file/20, file, len(data), data)
	}
	for commit := range commits {
		fmt.Fprintf(out, "commit refs/heads/main\ncommitter writer <writer@example.com> %d +0000\ndata 7\nChange\n", 1_500_000_000+3600*commit)
		for file := 0; commit == 0 && file < files; file++ {
			contents[file] = Lines(dice, 100)
			put(file)
		}
		for range 3 {
			file := dice.IntN(files)
			copy(contents[file][dice.IntN(95):], Lines(dice, 5))
			put(file)
		}
	}
	return out.Flush()
}
