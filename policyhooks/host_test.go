package policyhooks

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/expect/wat"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

const allow = `{"action":"allow"}`

func load(t testing.TB, module []byte, o Options) *Policy {
	t.Helper()
	p, err := Load(t.Context(), module, o)
	expect.NoError(t, err)
	t.Cleanup(p.Close)
	return p
}

// running is a policy that runs code before it allows.
func running(t testing.TB, fields, code string) []byte {
	t.Helper()
	return wat.Policy(t, fields+wat.Hook(abi.AdmitRequest, code, allow))
}

func ask(p *Policy) Outcome { return p.Call(abi.AdmitRequest, Sample(abi.AdmitRequest)) }

func wasi(name, signature string) string {
	return fmt.Sprintf(`(import "wasi_snapshot_preview1" %q (func $%[1]s %s))`, name, signature)
}

const fourToOne = "(param i32 i32 i32 i32) (result i32)"

func TestBadModulesAreRefusedWithTheCause(t *testing.T) {
	memory, marker := `(memory (export "memory") 1)`, `(func (export "minion_abi_v1"))`
	for want, module := range map[string][]byte{
		"not a WebAssembly binary":       []byte("#!/bin/sh"),
		"build a core module":            []byte("\x00asm\x0d\x00\x01\x00"),
		"ends too early":                 running(t, "", "")[:60],
		"larger than 16 MiB":             make([]byte, 17<<20),
		"does not export minion_abi_v1":  wat.Compile(t, `(module `+memory+`(func (export "minion_abi_v2")))`),
		"does not export minion_alloc":   wat.Compile(t, `(module `+memory+marker+`)`),
		"has no memory":                  wat.Compile(t, `(module)`),
		"raise memory_mib":               wat.Compile(t, `(module (memory 2000))`),
		"shared or 64-bit":               wat.Compile(t, `(module (memory 1 1 shared))`),
		"built as a command":             running(t, `(func (export "_start"))`, ""),
		"answers no hook":                wat.Policy(t, ""),
		"must be (i32, i32) -> (i64)":    wat.Policy(t, `(func (export "render_reply") (param i32))`),
		`imports "fetch" from "env"`:     running(t, `(import "env" "fetch" (func))`, ""),
		"which WASI preview 1 does not":  running(t, wasi("sock_open", ""), ""),
		`"fd_write" as () -> ()`:         running(t, wasi("fd_write", ""), ""),
		"a table of 50000000 entries":    running(t, `(table 50000000 funcref)`, ""),
		"the instruction 0xfd":           running(t, "", `(drop (v128.const i64x2 0 0))`),
		"the instruction 0x12":           running(t, `(func $again (return_call $again))`, ""),
		"9 results in a type":            running(t, `(type (func (result i64 i64 i64 i64 i64 i64 i64 i64 i64)))`, ""),
		"a block has over 8 parameters":  running(t, "", `(loop (param i64 i64 i64 i64 i64 i64 i64 i64 i64))`),
		"not a valid module":             running(t, "", `(i32.add)`),
		"initialisation failed: it used": running(t, `(func $spin (loop (br 0))) (start $spin)`, ""),
		"its data does not fit":          running(t, `(data (i32.const -2) "abcd")`, ""),
		// Each of these would be valid once the meter has been added, and would reach it.
		"a global that does not exist":   running(t, "", `(global.set 1 (i64.const 1000000000))`),
		"local variable that does not":   running(t, "", `(local.set 2 (i32.const 1000000000))`),
		"a function that does not exist": running(t, "", `(call 3)`),
		"such names are the host's":      running(t, `(global (export "minion:fuel") (mut i64) (i64.const 0))`, ""),
	} {
		_, err := Load(t.Context(), module, Options{})
		expect.Error(t, err, want)
	}
}

// A runaway is a module that would not end, or not within its limits.
type runaway struct{ fields, code, want string }

const outOfFuel = "used up its"

var runaways = map[string]runaway{
	"an endless loop":  {"", `(loop (br 0))`, outOfFuel},
	"a long loop body": {"", `(loop ` + strings.Repeat(`(local.set $at (i32.div_u (i32.load (local.get $at)) (local.get $size)))`, 2000) + `(br 0))`, outOfFuel},
	"deep recursion":   {`(func $f (call $f))`, `(call $f)`, "nested too deeply"},
	"recursion with wide frames": {
		`(func $v (result i64 i64 i64 i64) (i64.const 1) (i64.const 2) (i64.const 3) (i64.const 4)) (func $f ` + strings.Repeat("call $v ", 200) + "call $f " + strings.Repeat("i64.add ", 799) + `global.set $g) (global $g (mut i64) (i64.const 0))`,
		`(call $f)`, "nested too deeply",
	},
	"indirect recursion": {`(type $t (func)) (table funcref (elem $f)) (func $f (call_indirect (type $t) (i32.const 0)))`, `(call $f)`, "nested too deeply"},
	"branching recursion": {
		`(func $f (param i32) (if (local.get 0) (then (call $f (i32.sub (local.get 0) (i32.const 1))) (call $f (i32.sub (local.get 0) (i32.const 1))))))`,
		`(call $f (i32.const 60))`, outOfFuel,
	},
	"a memory.fill loop":  {"", `(drop (memory.grow (i32.const 900))) (loop (memory.fill (i32.const 0) (i32.const 1) (i32.const 0x3000000)) (br 0))`, outOfFuel},
	"a memory.copy loop":  {"", `(loop (memory.copy (i32.const 0) (i32.const 1) (i32.const 0x1f0000)) (br 0))`, outOfFuel},
	"a memory.grow loop":  {"", `(loop (drop (memory.grow (i32.const 1))) (br 0))`, outOfFuel},
	"memory that ends":    {"", `(loop (br_if 0 (i32.ge_s (memory.grow (i32.const 1)) (i32.const 0)))) unreachable`, "the limit is 64 MiB"},
	"a huge table.grow":   {`(table 1 funcref)`, `(if (i32.lt_s (table.grow 0 (ref.null func) (i32.const 50000000)) (i32.const 0)) (then unreachable))`, "trapped"},
	"a table.grow loop":   {`(table 1 funcref)`, `(loop (drop (table.grow 0 (ref.null func) (i32.const 1))) (br 0))`, outOfFuel},
	"a table.fill loop":   {`(table 100000 funcref)`, `(loop (table.fill 0 (i32.const 0) (ref.null func) (i32.const 100000)) (br 0))`, outOfFuel},
	"a ref.func loop":     {`(func $f) (elem declare func $f)`, `(loop (drop (ref.func $f)) (br 0))`, outOfFuel},
	"an hour's sleep":     {wasi("poll_oneoff", fourToOne), `(i64.store (i32.const 24) (i64.const 3600000000000)) (drop (call $poll_oneoff (i32.const 0) (i32.const 64) (i32.const 1) (i32.const 128)))`, outOfFuel},
	"proc_exit":           {wasi("proc_exit", "(param i32)"), `(call $proc_exit (i32.const 0))`, "exited with status 0"},
	"a flood on stderr":   {wasi("fd_write", fourToOne), `(i32.store (i32.const 4) (i32.const 0x100000)) (loop (drop (call $fd_write (i32.const 2) (i32.const 0) (i32.const 1) (i32.const 8))) (br 0))`, outOfFuel},
	"a flood of nothings": {wasi("fd_write", fourToOne), `(loop (drop (call $fd_write (i32.const 2) (i32.const 0) (i32.const 16000) (i32.const 0))) (br 0))`, outOfFuel},
	"a flood of random":   {wasi("random_get", "(param i32 i32) (result i32)"), `(loop (drop (call $random_get (i32.const 0) (i32.const 0x100000))) (br 0))`, outOfFuel},
	"an answer far away":  {"", `(return (i64.const 0xfffffff0_00000020))`, "outside its memory"},
	"a huge answer":       {"", `(return (i64.const 0x00000000_001fffff))`, "the limit is 262144"},
}

func TestRunawaysEndByCountAndBlock(t *testing.T) {
	for name, r := range runaways {
		t.Run(name, func(t *testing.T) {
			p := load(t, running(t, r.fields, r.code), Options{Fuel: 300_000})
			first, second := ask(p), ask(p)
			expect.Error(t, first.Err, r.want)
			expect.Equal(t, "the second outcome", second, first)
			expect.Equal(t, "the verdict", first.Admission(abi.AdmitRequest).Action, abi.Block)
			if len(first.Stderr) > maxStderrBytes || first.MemoryBytes > DefaultMemoryMiB<<20 {
				t.Errorf("it kept %d bytes of stderr and had %d of memory", len(first.Stderr), first.MemoryBytes)
			}
		})
	}
}

func TestFuelFollowsTheWorkThatIsDone(t *testing.T) {
	work := strings.Repeat(`(local.set $at (i32.add (local.get $at) (i32.const 1)))`, 1600) // 6,400 instructions
	for code, want := range map[string][2]int64{
		work:                                     {100, 105},
		`(if (i32.const 0) (then ` + work + `))`: {1, 5},
		// Each branch skips the place where a count along the text would have charged.
		strings.Repeat(`(block `+strings.Repeat("nop ", 38)+`(br_if 0 (local.get $size)) `+strings.Repeat("nop ", 23)+`)`, 100): {50, 110},
	} {
		if fuel := ask(load(t, running(t, "", code), Options{})).Fuel; fuel < want[0] || fuel > want[1] {
			t.Errorf("%.60s used %d fuel, want %v", code, fuel, want)
		}
	}
}

// The collector must stop every goroutine. If a guest could not be stopped, at
// most one collection would end while it ran.
func TestSpinningGuestStallsNothingElse(t *testing.T) {
	spinner, other := load(t, running(t, "", `(loop (br 0))`), Options{Fuel: MaxFuel / 2}), load(t, running(t, "", ""), Options{})
	ended := make(chan Outcome, 1)
	go func() { ended <- ask(spinner) }()
	for len(spinner.slots) == 0 {
		runtime.Gosched()
	}
	for range 5 {
		runtime.GC()
		expect.NoError(t, ask(other).Err)
	}
	expect.Equal(t, "calls of the spinner that had ended", len(ended), 0)
	expect.Error(t, (<-ended).Err, outOfFuel)
}

func TestNoStateSurvivesACall(t *testing.T) {
	// Each traps unless it finds what its initialisation left, and then spoils that.
	unless := func(found string) string { return `(if (i32.eqz ` + found + `) (then unreachable))` }
	initialised := func(code string) string { return `(func (export "_initialize") ` + code + `)` }
	for name, c := range map[string]struct{ fields, code string }{
		"memory":               {initialised(`(i32.store (i32.const 8) (i32.const 7))`), unless(`(i32.eq (i32.load (i32.const 8)) (i32.const 7))`) + `(i32.store (i32.const 8) (i32.const 9))`},
		"memory that was zero": {"", unless(`(i32.eqz (i32.load (i32.const 0x1ffffc)))`) + `(i32.store (i32.const 0x1ffffc) (i32.const 9))`},
		"a global that is not exported": {
			`(global $g (mut f64) (f64.const 1))` + initialised(`(global.set $g (f64.const 7))`), unless(`(f64.eq (global.get $g) (f64.const 7))`) + `(global.set $g (f64.const 9))`,
		},
		"grown memory": {
			initialised(`(drop (memory.grow (i32.const 1)))`),
			unless(`(i32.eq (memory.grow (i32.const 1)) (i32.const 33))`) + unless(`(i32.eqz (i32.load (i32.const 0x210000)))`) + `(i32.store (i32.const 0x210000) (i32.const 9))`,
		},
		"a table": {
			`(table 1 funcref) (func $f) (elem declare func $f)` + initialised(`(table.set 0 (i32.const 0) (ref.func $f))`),
			unless(`(i32.eqz (ref.is_null (table.get 0 (i32.const 0))))`) + `(table.set 0 (i32.const 0) (ref.null func))`,
		},
		"a passive segment": {`(data $d "x")`, `(memory.init $d (i32.const 0) (i32.const 0) (i32.const 1)) (data.drop $d)`},
		"the last document": {"", unless(`(i32.eqz (i32.load (i32.add (local.get $at) (local.get $size))))`)},
	} {
		t.Run(name, func(t *testing.T) {
			p := load(t, running(t, c.fields, c.code), Options{})
			var calls sync.WaitGroup
			for caller := range 2 * maxCalls {
				calls.Go(func() {
					for i := range 5 {
						if o := p.Call(abi.AdmitRequest, bytes.Repeat([]byte(" "), 1000-caller-20*i)); o.Err != nil {
							t.Error(o.Err)
						}
					}
				})
			}
			calls.Wait()
		})
	}
}

func TestWASIGivesNothing(t *testing.T) {
	t.Setenv("SECRET", "x")
	two := "(param i32 i32) (result i32)"
	p := load(t, running(t,
		wasi("environ_sizes_get", two)+wasi("fd_prestat_get", two)+wasi("random_get", two)+wasi("clock_time_get", "(param i32 i64 i32) (result i32)")+wasi("fd_write", fourToOne), `
		(if (i32.or (call $environ_sizes_get (i32.const 0) (i32.const 4)) (i32.load (i32.const 0))) (then unreachable))
		(if (i32.ne (call $fd_prestat_get (i32.const 3) (i32.const 0)) (i32.const 8)) (then unreachable))
		(drop (call $clock_time_get (i32.const 0) (i64.const 0) (i32.const 16)))
		(if (i64.gt_u (i64.load (i32.const 16)) (i64.const 1641000000000000000)) (then unreachable))
		(drop (call $random_get (i32.const 24) (i32.const 64)))
		(i64.store (i32.const 0) (i64.const 0x00000048_00000010))
		(drop (call $fd_write (i32.const 2) (i32.const 0) (i32.const 1) (i32.const 8)))`), Options{})
	first := ask(p)
	expect.NoError(t, first.Err)
	expect.Equal(t, "it printed", len(first.Stderr) > 20, true)
	expect.Equal(t, "the time and randomness of a second call", ask(p).Stderr, first.Stderr)
}

func TestOnlyAnswersThatNarrowAreValid(t *testing.T) {
	narrow := func(limits string) string { return `{"action":"allow","narrow":{` + limits + `}}` }
	for _, c := range []struct {
		hook         abi.Hook
		answer, want string
	}{
		{abi.AdmitRequest, narrow(`"job_tokens":5000000,"max_runtime_minutes":1,"clean_reviews":3,"model":"gpt-6-luna"`), ""},
		{abi.AdmitRequest, narrow(`"job_tokens":5000001`), "would raise job_tokens"},
		{abi.AdmitRequest, narrow(`"max_runtime_minutes":241`), "would raise max_runtime_minutes"},
		{abi.AdmitRequest, narrow(`"job_tokens":0`), "/narrow/job_tokens"},
		{abi.AdmitRequest, narrow(`"job_tokens":1e999999999`), "whole numbers"},
		{abi.AdmitRequest, narrow(`"clean_reviews":-1`), "/narrow/clean_reviews"},
		{abi.AdmitRequest, narrow(`"model":"gpt-6.3-astra"`), "not among approved_models"},
		{abi.AdmitRequest, narrow(`"model":"gpt-6-luna","effort":"max"`), "not among approved_models"},
		{abi.AdmitRequest, narrow(`"repository":"other/place"`), "repository"},
		{abi.AdmitRequest, `{"action":"allow","narrow":{"job_tokens":9000000},"narrow":{}}`, "twice"},
		{abi.AdmitRequest, narrow(`"job_tokens":-5,"job_tokens":5`), "twice"},
		{abi.AdmitRequest, `{"action":"allow","permission":"admin"}`, "permission"},
		{abi.AdmitRequest, `{"action":"hold","narrow":{}}`, "/action"},
		{abi.AdmitRequest, `{"action":"block","Action":"allow"}`, "Action"},
		{abi.AdmitRequest, `{"action":"text","value":"x"}`, "/action"},
		{abi.AdmitRequest, allow + allow, "not JSON"},
		{abi.AdmitRequest, ``, "not JSON"},
		{abi.AdmitRequest, `null`, "want object"},
		{abi.AdmitToolCall, `{"action":"hold"}`, "/action"},
		{abi.AdmitPublication, narrow(``), "narrow"},
		{abi.RenderReply, `{"action":"hide"}`, "/action"},
		{abi.RenderReply, `{"action":"text"}`, "value"},
		{abi.RenderReply, `{"action":"text","value":"x","thread":1}`, "thread"},
		{abi.RenderEvent, `{"action":"text","value":"x","style":"\u001b[2J"}`, "/style"},
	} {
		o := load(t, wat.Policy(t, wat.Hook(c.hook, "", c.answer)), Options{}).Call(c.hook, Sample(c.hook))
		if c.want == "" {
			expect.NoError(t, o.Err)
			continue
		}
		_, cause, _ := strings.Cut(fmt.Sprint(o.Err), "is not valid:")
		expect.Contains(t, cause, c.want)
		want := map[abi.Hook]abi.Action{abi.AdmitRequest: abi.Block, abi.AdmitToolCall: abi.Block, abi.AdmitPublication: abi.Hold}[c.hook]
		if c.hook.Admits() {
			expect.Equal(t, c.answer, o.Admission(c.hook).Action, want)
		} else {
			expect.Equal(t, c.answer, o.Rendering(), abi.Rendering{Action: abi.Default})
		}
	}
}

func TestCompiledCodeIsCachedAndADamagedCacheOnlyCostsTime(t *testing.T) {
	o, module := Options{CacheDir: t.TempDir()}, running(t, "", "")
	load(t, module, o)
	cached, _ := filepath.Glob(filepath.Join(o.CacheDir, "*", "*"))
	if len(cached) != 1 {
		t.Fatalf("the cache holds %v, want one file", cached)
	}
	expect.NoError(t, ask(load(t, module, o)).Err)
	expect.NoError(t, os.Truncate(cached[0], 40))
	expect.NoError(t, ask(load(t, module, o)).Err)
}

// FuzzLoad wants no crash and no hang, from the rewriter, the compiler or the guest.
func FuzzLoad(f *testing.F) {
	for _, r := range runaways {
		if module := running(f, r.fields, r.code); len(module) < 1000 {
			f.Add(module)
		}
	}
	f.Fuzz(func(t *testing.T, module []byte) {
		p, err := Load(t.Context(), module, Options{Fuel: 1000, MemoryMiB: 4})
		if err != nil {
			return
		}
		defer p.Close()
		for _, hook := range p.Hooks() {
			first := p.Call(hook, []byte("{}"))
			expect.Equal(t, "the second outcome", p.Call(hook, []byte("{}")), first)
		}
	})
}

func TestReasonIsCut(t *testing.T) {
	p := load(t, wat.Policy(t, wat.Hook(abi.AdmitToolCall, "", `{"action":"block","reason":"`+strings.Repeat("x", 50_000)+`"}`)), Options{})
	expect.Equal(t, "the reason", p.Call(abi.AdmitToolCall, nil).Admission(abi.AdmitToolCall).Reason, strings.Repeat("x", maxReasonBytes)+"…")
}
