package sandbox

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/minion-appliance/minion/internal/expect"
)

// exitProgram is a 32-bit program that exits with status 0.
func exitProgram(t *testing.T) []byte {
	const base, headerSize, segmentSize = 0x8048000, 52, 32
	const start = headerSize + segmentSize
	code := []byte{0xb8, 1, 0, 0, 0, 0x31, 0xdb, 0xcd, 0x80} // mov $1, %eax; xor %ebx, %ebx; int $0x80
	size := uint32(start + len(code))
	var program bytes.Buffer
	expect.NoError(t, binary.Write(&program, binary.LittleEndian, elf.Header32{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 1, 1, 1}, Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_386), Version: 1,
		Entry: base + start, Phoff: headerSize, Ehsize: headerSize, Phentsize: segmentSize, Phnum: 1,
	}))
	expect.NoError(t, binary.Write(&program, binary.LittleEndian, elf.Prog32{
		Type: uint32(elf.PT_LOAD), Vaddr: base, Filesz: size, Memsz: size, Flags: uint32(elf.PF_R | elf.PF_X), Align: 4096,
	}))
	return append(program.Bytes(), code...)
}

func TestFilterEndsAProgramOfAnotherABI(t *testing.T) {
	var out bytes.Buffer
	p, err := newHost(t).Start(Spec{
		Args: []string{"sh", "-c", "chmod +x exit; ./exit; echo $?"}, Env: []string{"PATH=/usr/bin:/bin"},
		Dir: Home, Limits: roomy, Stdout: &out, Files: []File{{Path: Home + "/exit", Data: exitProgram(t)}},
	})
	expect.NoError(t, err)
	expect.NoError(t, p.Wait())
	expect.Equal(t, "the status", out.String(), fmt.Sprintln(128+int(unix.SIGSYS)))
}
