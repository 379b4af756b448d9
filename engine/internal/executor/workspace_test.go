package executor

import (
	"bytes"
	"errors"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
)

func TestOutputIsBounded(t *testing.T) {
	for name, c := range map[string]struct {
		chunk []byte
		lines int
	}{
		"one endless line": {bytes.Repeat([]byte("x"), 1<<20), 0},
		"endless lines":    {append(bytes.Repeat([]byte("x"), 1<<20-1), '\n'), 64},
	} {
		lines, overflowed := 0, false
		w := &lineWriter{line: func([]byte) { lines++ }, overflow: func() { overflowed = true }}
		var err error
		for i := 0; i < 100 && err == nil; i++ {
			_, err = w.Write(c.chunk)
		}
		w.flush()
		expect.Equal(t, name, []any{errors.Is(err, ErrOutput), overflowed, lines}, []any{true, true, c.lines})
	}
}
