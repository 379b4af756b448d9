package wasm

import (
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/expect/wat"
)

func TestCountsAreCheckedBeforeAnythingIsAllocated(t *testing.T) {
	for _, id := range sectionOrder {
		_, err := Rewrite([]byte(header+string([]byte{id, 5, 0xff, 0xff, 0xff, 0xff, 0x0f})), 16)
		expect.Error(t, err)
	}
}

func FuzzRewrite(f *testing.F) {
	f.Add(wat.Compile(f, `(module
		(import "wasi_snapshot_preview1" "sched_yield" (func (result i32)))
		(type $t (func)) (memory 1) (table 2 funcref) (global $g (mut i64) (i64.const -1))
		(elem (i32.const 0) $f) (elem funcref (ref.null func)) (data (i32.const 1) "a") (data $d "b") (start $f)
		(func $f (local f32 i32)
			(block (loop (br_table 0 1 (i32.load (local.get 1)))))
			(drop (if (result i32) (call 0) (then (i32.const 1)) (else (memory.grow (i32.const 1)))))
			(memory.init $d (i32.const 0) (i32.const 0) (i32.const 1)) (global.set $g (i64.trunc_sat_f32_s (local.get 0)))
			(call_indirect (type $t) (i32.const 0))))`))
	f.Fuzz(func(t *testing.T, binary []byte) {
		if module, err := Rewrite(binary, 16); err == nil && len(module.Binary) > 100*len(binary)+1000 {
			t.Errorf("%d bytes became %d", len(binary), len(module.Binary))
		}
	})
}
