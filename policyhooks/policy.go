// Package policyhooks runs policies: WebAssembly modules that answer narrow
// questions and can do nothing else.
//
// Every call starts from the state that the module's initialisation left. Its
// limits are counted and never timed, so the same document gets the same answer
// on a busy host as on an idle one. An answer is returned only if it is well
// formed and widens nothing.
package policyhooks

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/minion-appliance/minion/policyhooks/abi"
	"github.com/minion-appliance/minion/policyhooks/internal/wasm"
)

// The limits of a call, by default and at most.
const (
	DefaultFuel      = 5_000_000
	DefaultMemoryMiB = 64
	MaxFuel          = 1_000_000_000
	MaxMemoryMiB     = 1024
)

const (
	maxModuleBytes = 16 << 20
	maxAnswerBytes = 256 << 10
	maxReasonBytes = 2000
	maxStderrBytes = 4 << 10
	// fuelPerByte is added for each byte of a document, which must at least be read.
	fuelPerByte = 100
	// initFactor is how many calls' fuel initialisation gets, since it is done once.
	initFactor = 4
	stackBytes = 4 << 20
	// maxCalls bounds one policy's memory, at that many times its limit.
	maxCalls = 8
	// maxIdle is how many instances, and how many memories, are kept between calls.
	maxIdle = 2
)

// Options are a policy's limits. The zero value has the defaults.
type Options struct {
	Fuel      int64
	MemoryMiB int
	// CacheDir, if set, keeps compiled code. Whoever can write there can run
	// code in this process.
	CacheDir string
}

// UserCacheDir is a CacheDir for the current user, or "" if there is no such place.
func UserCacheDir() string {
	if dir, err := os.UserCacheDir(); err == nil && filepath.IsAbs(dir) {
		return filepath.Join(dir, "minion", "policies")
	}
	return ""
}

// A Policy is a loaded module. It is safe for concurrent use.
type Policy struct {
	fuel     int64
	module   wasm.Module
	runtime  wazero.Runtime
	cache    wazero.CompilationCache
	compiled wazero.CompiledModule
	memories *memories
	idle     chan *instance
	slots    chan struct{}

	hooks   []abi.Hook
	imports []string
	fresh   *snapshot // nil if each call must initialise the module anew
}

// ReadModule reads a module's file, unless it is too large to be one.
func ReadModule(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	module, err := io.ReadAll(io.LimitReader(file, maxModuleBytes+1))
	if err == nil {
		err = checkSize(module)
	}
	return module, err
}

func checkSize(module []byte) error {
	if len(module) > maxModuleBytes {
		return fmt.Errorf("it is larger than %d MiB; build it for release, without debug information", maxModuleBytes>>20)
	}
	return nil
}

// Digest is a module's SHA-256, as sha256sum prints it.
func Digest(module []byte) string {
	sum := sha256.Sum256(module)
	return hex.EncodeToString(sum[:])
}

// Load checks a module, compiles it and runs its initialisation.
func Load(ctx context.Context, module []byte, o Options) (_ *Policy, err error) {
	if err := checkSize(module); err != nil {
		return nil, err
	}
	if o.Fuel < 0 || o.Fuel > MaxFuel || o.MemoryMiB < 0 || o.MemoryMiB > MaxMemoryMiB {
		return nil, fmt.Errorf("fuel must be from 1 to %d, and memory from 1 to %d MiB", MaxFuel, MaxMemoryMiB)
	}
	memoryBytes := cmp.Or(o.MemoryMiB, DefaultMemoryMiB) << 20
	p := &Policy{fuel: cmp.Or(o.Fuel, DefaultFuel), memories: newMemories(memoryBytes)}
	p.idle, p.slots = make(chan *instance, maxIdle), make(chan struct{}, maxCalls)
	if p.module, err = wasm.Rewrite(module, uint32(memoryBytes/wasm.PageBytes)); err != nil {
		return nil, err
	}
	// A cache that cannot be used, or that a crash has damaged, only costs time.
	if err = p.compile(ctx, o.CacheDir); err != nil && o.CacheDir != "" {
		err = p.compile(ctx, "")
	}
	if err != nil {
		return nil, fmt.Errorf("it is not a valid module: %w", err)
	}
	p.module.Binary = nil
	for _, step := range []func(context.Context) error{p.checkExports, p.provideWASI, p.initialise} {
		if err := step(ctx); err != nil {
			p.Close()
			return nil, err
		}
	}
	return p, nil
}

func (p *Policy) compile(ctx context.Context, cacheDir string) (err error) {
	config := wazero.NewRuntimeConfig().WithCoreFeatures(api.CoreFeaturesV2 &^ api.CoreFeatureSIMD)
	if p.cache = nil; cacheDir != "" {
		if p.cache, err = wazero.NewCompilationCacheWithDir(cacheDir); err != nil {
			return err
		}
		config = config.WithCompilationCache(p.cache)
	}
	p.runtime = wazero.NewRuntimeWithConfig(ctx, config)
	defer func() {
		if crash := recover(); crash != nil {
			err = fmt.Errorf("the compiler failed: %v", crash)
		}
		if err != nil {
			p.Close()
		}
	}()
	p.compiled, err = p.runtime.CompileModule(ctx, p.module.Binary)
	return err
}

// The exports besides the hooks.
const (
	markerExport = "minion_abi_v1"
	allocExport  = "minion_alloc"
	hooksExport  = "minion_hooks"
	initExport   = "_initialize"
)

func signature(f api.FunctionDefinition) string {
	list := func(types []api.ValueType) []byte {
		var names [][]byte
		for _, t := range types {
			names = append(names, []byte(api.ValueTypeName(t)))
		}
		return bytes.Join(names, []byte(", "))
	}
	return fmt.Sprintf("(%s) -> (%s)", list(f.ParamTypes()), list(f.ResultTypes()))
}

func (p *Policy) checkExports(context.Context) error {
	exported := p.compiled.ExportedFunctions()
	switch {
	case exported[markerExport] == nil:
		return fmt.Errorf("it does not export %s, so it is not a policy for this version of minion; `minion policy new` starts one", markerExport)
	case exported["_start"] != nil && exported[initExport] == nil:
		return errors.New("it is built as a command; build it as a library, as `minion policy build` does")
	case exported[allocExport] == nil:
		return fmt.Errorf("it does not export %s", allocExport)
	case p.compiled.ExportedMemories()["memory"] == nil:
		return errors.New(`it does not export its memory as "memory"`)
	}
	want := map[string]string{allocExport: "(i32) -> (i32)", hooksExport: "() -> (i32)", initExport: "() -> ()", wasm.Start: "() -> ()"}
	for _, hook := range abi.Hooks() {
		if want[string(hook)] = "(i32, i32) -> (i64)"; exported[string(hook)] != nil {
			p.hooks = append(p.hooks, hook)
		}
	}
	for name, f := range exported {
		if wanted, known := want[name]; known && signature(f) != wanted {
			return fmt.Errorf("its %s is %s, and must be %s", name, signature(f), wanted)
		}
	}
	return nil
}

// initialise runs the module's set-up once, and keeps the state that it leaves.
func (p *Policy) initialise(ctx context.Context) error {
	in, err := p.instantiate(ctx)
	if err != nil {
		return err
	}
	defer in.close()
	if p.module.Restorable {
		p.fresh = in.snapshot()
	}
	if in.ExportedFunction(hooksExport) != nil {
		mask, err := in.call(hooksExport)
		if err != nil {
			return fmt.Errorf("its %s failed: %w", hooksExport, err)
		}
		p.hooks = slices.DeleteFunc(p.hooks, func(h abi.Hook) bool { return mask>>slices.Index(abi.Hooks(), h)&1 == 0 })
	}
	if len(p.hooks) == 0 {
		return fmt.Errorf("it answers no hook; export one of %v, or in Go register one in an init function", abi.Hooks())
	}
	return nil
}

// Hooks lists those that the policy answers.
func (p *Policy) Hooks() []abi.Hook { return slices.Clone(p.hooks) }

// Answers reports whether the policy answers a hook.
func (p *Policy) Answers(hook abi.Hook) bool { return slices.Contains(p.hooks, hook) }

// Imports lists the WASI functions that the module names. None gives it anything.
func (p *Policy) Imports() []string { return slices.Clone(p.imports) }

// Close frees the policy. No call may be under way or follow.
func (p *Policy) Close() {
	for len(p.idle) > 0 {
		(<-p.idle).close()
	}
	ctx := context.Background()
	if _ = p.runtime.Close(ctx); p.cache != nil { // neither holds anything that could be lost
		_ = p.cache.Close(ctx)
	}
	p.memories.drain()
}
