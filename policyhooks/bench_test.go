package policyhooks

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/minion-appliance/minion/internal/expect"
	"github.com/minion-appliance/minion/internal/measure"
	"github.com/minion-appliance/minion/policyhooks/abi"
)

func goPolicy(b *testing.B) []byte {
	b.Helper()
	file := filepath.Join(b.TempDir(), "policy.wasm")
	build := exec.Command("go", "build", "-buildmode=c-shared", "-ldflags=-s -w", "-o", file, "./examples/hold-forks")
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	module, err := os.ReadFile(file)
	expect.NoError(b, err)
	return module
}

// plainCaller is the usual way to get fresh state and a limit from wazero: a
// new instance of the compiled module for each call, under a timeout.
func plainCaller(b *testing.B, module, document []byte) func() []byte {
	b.Helper()
	runtime := wazero.NewRuntimeWithConfig(b.Context(), wazero.NewRuntimeConfig().WithCloseOnContextDone(true).WithMemoryLimitPages(DefaultMemoryMiB*16))
	b.Cleanup(func() { _ = runtime.Close(context.Background()) })
	wasi_snapshot_preview1.MustInstantiate(b.Context(), runtime)
	compiled, err := runtime.CompileModule(b.Context(), module)
	expect.NoError(b, err)
	return func() []byte {
		ctx, cancel := context.WithTimeout(b.Context(), time.Second)
		defer cancel()
		in, err := runtime.InstantiateModule(ctx, compiled, wazero.NewModuleConfig().WithName("").WithStartFunctions(initExport))
		expect.NoError(b, err)
		defer in.Close(ctx)
		address, err := in.ExportedFunction(allocExport).Call(ctx, uint64(len(document)))
		expect.NoError(b, err)
		in.Memory().Write(uint32(address[0]), document)
		packed, err := in.ExportedFunction(string(abi.AdmitRequest)).Call(ctx, address[0], uint64(len(document)))
		expect.NoError(b, err)
		answer, _ := in.Memory().Read(uint32(packed[0]>>32), uint32(packed[0]))
		return bytes.Clone(answer)
	}
}

// BenchmarkFreshCall times a Go policy with a 2 KB request both ways, by turns.
func BenchmarkFreshCall(b *testing.B) {
	module := goPolicy(b)
	document, err := WithSettings(Sample(abi.AdmitRequest), nil)
	expect.NoError(b, err)
	document = bytes.Replace(document, []byte(`"notes":""`), []byte(`"notes":"`+strings.Repeat("n", 2048-len(document))+`"`), 1)
	p := load(b, module, Options{})
	timed := func(call func() []byte) func() time.Duration {
		return func() time.Duration {
			return measure.Time(func() { expect.Equal(b, "the answer", string(call()), allow) })
		}
	}
	measure.Against(b, timed(func() []byte { return p.Call(abi.AdmitRequest, document).Answer }), timed(plainCaller(b, module, document)))
}

// BenchmarkRunaway shows how long each kind takes to meet the default limits.
func BenchmarkRunaway(b *testing.B) {
	for name, r := range runaways {
		b.Run(name, func(b *testing.B) {
			p := load(b, running(b, r.fields, r.code), Options{})
			b.ReportAllocs()
			for b.Loop() {
				expect.Error(b, ask(p).Err, r.want)
			}
		})
	}
}
