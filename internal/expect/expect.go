// Package expect holds the few assertions that tests share.
package expect

import (
	"flag"
	"reflect"
	"strings"
)

// T is what the assertions need of a test, or of a property's run.
type T interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// NoError ends the test if err is not nil.
func NoError(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Error ends the test unless there is an error, which must say each of wants.
func Error(t T, err error, wants ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one that says %q", wants)
		return
	}
	Contains(t, err.Error(), wants...)
}

// Equal compares deeply.
func Equal[V any](t T, what string, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// Contains wants each of wants in text.
func Contains(t T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%.3000s", want, text)
		}
	}
}

// Lacks wants none of unwanted in text.
func Lacks(t T, text string, unwanted ...string) {
	t.Helper()
	for _, each := range unwanted {
		if at := strings.Index(text, each); at >= 0 {
			t.Errorf("%q must not be in: …%.400s", each, text[max(0, at-200):])
		}
	}
}

// Seeded makes rapid's properties repeat, unless -rapid.seed asks for another run.
func Seeded(t T) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		NoError(t, seed.Value.Set("1"))
	}
}
