// Package wat makes small policies for tests from WebAssembly's text format.
package wat

import (
	"fmt"
	"os/exec"
	"strings"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/text"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

// Compile assembles a whole module, valid or not.
func Compile(t expect.T, module string) []byte {
	t.Helper()
	said := text.NewTail(2000)
	cmd := exec.Command("wat2wasm", "--enable-all", "--no-check", "--output=-", "-")
	cmd.Stdin, cmd.Stderr = strings.NewReader(module), said
	binary, err := cmd.Output()
	if err != nil {
		t.Fatalf("wat2wasm (`make test` installs it): %v: %s", err, said)
	}
	return binary
}

// Policy assembles a module from fields and what every policy needs. It has 2
// MiB of memory, of which the second takes the document.
func Policy(t expect.T, fields string) []byte {
	t.Helper()
	return Compile(t, `(module `+fields+`
		(memory (export "memory") 32)
		(func (export "minion_abi_v1"))
		(func (export "minion_alloc") (param i32) (result i32) (i32.const 0x100000)))`)
}

// Hook is the fields of a hook that runs code, and then gives a fixed answer.
func Hook(hook abi.Hook, code, answer string) string {
	address := 0
	for i, each := range abi.Hooks() {
		if each == hook {
			address = (i + 1) << 17
		}
	}
	var quoted strings.Builder
	for _, b := range []byte(answer) {
		fmt.Fprintf(&quoted, `\%02x`, b)
	}
	return fmt.Sprintf(`(data (i32.const %d) "%s") (func (export %q) (param $at i32) (param $size i32) (result i64) %s (i64.const %d))`,
		address, &quoted, hook, code, address<<32|len(answer))
}
