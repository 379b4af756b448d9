package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/minion-appliance/minion/internal/text"
)

const systemFile = "/etc/minion/minion.toml"

// UserFile is where a new configuration goes: $MINION_CONFIG, or else the XDG folder.
func UserFile() (string, error) {
	if named := os.Getenv("MINION_CONFIG"); named != "" {
		return named, nil
	}
	dir, err := os.UserConfigDir()
	if err != nil || !filepath.IsAbs(dir) {
		return "", errors.New("there is no configuration folder, since HOME is not an absolute path; pass --config FILE")
	}
	return filepath.Join(dir, "minion", "minion.toml"), nil
}

// Locate returns the file to use if none is named. It never looks in the
// current folder, which may be someone else's checkout.
func Locate() (string, error) {
	user, err := UserFile()
	if os.Getenv("MINION_CONFIG") == "" && !exists(user) && exists(systemFile) {
		return systemFile, nil
	}
	return user, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Load reads and checks a file. The error has a line for each problem.
func Load(path string) (*Config, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no configuration at %s; run `minion init`, or pass --config FILE", path)
	} else if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	return Parse(path, data)
}

// Parse checks data as if it were the file at an absolute path.
func Parse(path string, data []byte) (*Config, error) {
	c, l, err := parseAs(path, data, (*loader).build)
	if err != nil {
		return nil, err
	}
	c.Warnings, c.lines = l.report(l.warnings), map[string]int{}
	for key := range l.written {
		c.lines[key] = l.doc.line(key)
	}
	return c, nil
}

// parseAs decodes data into an F, and has build check that.
func parseAs[F, C any](path string, data []byte, build func(*loader, F) *C) (c *C, l *loader, err error) {
	data = text.UTF8(data)
	doc, err := parse(data)
	if problem, ok := errors.AsType[*syntaxError](err); ok {
		return nil, nil, fmt.Errorf("%s:%d: %s", path, problem.line, text.SyntaxCause(data, problem.line, problem.cause))
	}
	if err := otherKind[F](path, doc); err != nil {
		return nil, nil, err
	}
	l = &loader{path: path, doc: doc, top: reflect.TypeFor[F](), written: map[string]bool{}}
	var f F
	l.decode("", doc.tree, reflect.ValueOf(&f).Elem())
	if len(l.errors) == 0 { // a value that was not read would only add "is missing"
		c = build(l, f)
	}
	if len(l.errors) > 0 {
		return nil, nil, errors.New(strings.Join(l.report(l.errors), "\n"))
	}
	return c, l, nil
}

// otherKind catches a worker's file that is given to an orchestrator, and the reverse.
func otherKind[F any](path string, doc document) error {
	_, hasBot := doc.tree["bot_login"]
	_, hasURL := doc.tree["base_url"]
	_, hasID := doc.tree["executor_id"]
	switch forService := reflect.TypeFor[F]() == reflect.TypeFor[file](); {
	case forService && hasURL && hasID && !hasBot:
		return fmt.Errorf("%s is a worker's file; pass it to `minion worker`", path)
	case !forService && hasBot && !hasURL:
		return fmt.Errorf("%s is an orchestrator's file; `minion worker token NAME` makes a worker's", path)
	}
	return nil
}

// A loader gathers what is wrong with one file.
type loader struct {
	path             string
	doc              document
	top              reflect.Type    // of the whole file
	written          map[string]bool // the keys that have a value
	errors, warnings []remark
}

type remark struct {
	line int
	text string
}

func (l *loader) remark(key, format string, args []any) remark {
	return remark{l.doc.line(key), text.Visible(key + " " + fmt.Sprintf(format, args...))}
}

func (l *loader) fail(key, format string, args ...any) {
	l.errors = append(l.errors, l.remark(key, format, args))
}

func (l *loader) warn(key, format string, args ...any) {
	l.warnings = append(l.warnings, l.remark(key, format, args))
}

func (l *loader) report(remarks []remark) (lines []string) {
	slices.SortFunc(remarks, func(a, b remark) int { return cmp.Or(a.line-b.line, strings.Compare(a.text, b.text)) })
	for _, r := range remarks {
		lines = append(lines, fmt.Sprintf("%s:%d: %s", l.path, r.line, r.text))
	}
	return lines
}
