package web

import (
	"bytes"
	"crypto/rand"
	"embed"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/minion-appliance/minion/engine/internal/usage"
	"github.com/minion-appliance/minion/internal/text"
)

//go:embed templates assets
var files embed.FS

// A page is what every template is given.
type page[D any] struct {
	Title, Path, Notice, Bot string
	Session                  *session
	Query                    url.Values
	Live, Resume             bool
	// Token tells this showing of the page from others, and Revision is that of the edits which it shows.
	Token    string
	Revision int
	Data     D
}

type link struct{ Path, Name string }

var (
	administratorLinks = []link{
		{"/admin", "Status"}, {"/admin/actions", "Jobs"}, {"/admin/usage", "Usage"}, {"/admin/repositories", "Repositories"}, {"/admin/users", "Users"},
		{"/admin/skills", "Skills"}, {"/admin/ai-policy", "AI policy"}, {"/admin/policies", "Policies"}, {"/admin/changes", "Changes"},
	}
	peopleLinks = []link{{"/auth/actions", "Your jobs"}, {"/user/usage", "Your usage"}, {"/auth/preferences", "Models"}, {"/auth/login", "Account"}}
)

// Links are the session's pages.
func (s *session) Links() []link {
	if s.IsAdministrator() {
		return administratorLinks
	}
	return peopleLinks
}

// Link joins the parts of one of the dashboard's addresses, and adds the session's key.
func (p page[D]) Link(parts ...string) string { return p.Session.link(strings.Join(parts, "")) }

// Current reports whether a link leads to this page, or to its list.
func (p page[D]) Current(l link) bool {
	return p.Path == l.Path || (strings.HasSuffix(l.Path, "/actions") && strings.HasPrefix(p.Path, l.Path))
}

// Templates escape all text. line and visible also spell out what would hide or reorder it.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"line": func(s string) string { return text.Line(s, 300) }, "visible": text.Visible, "count": text.Count, "join": strings.Join,
		"number": text.Number, "tokens": usage.Tokens, "span": span, "diff": diffLines, "cut": isCut,
		"short": func(id string) string { return id[:min(len(id), 12)] },
		"words": func(name string) string { return strings.ReplaceAll(name, "_", " ") },
		"date":  func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04") + " UTC" },
		"clock": func(t time.Time) string { return t.UTC().Format(time.TimeOnly) },
		"since": func(t time.Time) string { return span(time.Since(t)) },
	}).ParseFS(files, "templates/*.html"))
})

func span(d time.Duration) string {
	switch d = max(d, 0).Round(time.Second); {
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%d days", d/(24*time.Hour))
}

func newPage[D any](v *visit, title string, data D) page[D] {
	return page[D]{
		Title: title, Path: v.r.URL.Path, Bot: v.Bot.Login, Session: v.session, Query: v.r.URL.Query(), Data: data,
		Token: rand.Text(), Revision: v.revision,
	}
}

func show[D any](v *visit, name, title string, data D) error {
	return showAs(v, http.StatusOK, name, title, data)
}

func showAs[D any](v *visit, status int, name, title string, data D) error {
	return send(v, status, name, newPage(v, title, data))
}

// send writes nothing unless all of the page can be made.
func send[D any](v *visit, status int, name string, p page[D]) error {
	if v.session != nil {
		if notice := v.session.notice.Swap(nil); notice != nil {
			p.Notice = *notice
		}
	}
	var out bytes.Buffer
	for _, part := range []string{"top", name, "bottom"} {
		if err := templates().ExecuteTemplate(&out, part, p); err != nil {
			return err
		}
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = out.WriteTo(v.w) // the visitor may have gone
	return nil
}

func (v *visit) asset() error {
	v.w.Header().Set("Cache-Control", "max-age=300")
	name := "assets/" + path.Base(v.r.PathValue("file"))
	if info, err := fs.Stat(files, name); err != nil || info.IsDir() {
		return refuse(http.StatusNotFound, "There is no such file.")
	}
	http.ServeFileFS(v.w, v.r, files, name)
	return nil
}

// sendText has a browser show others' text as text, whatever is in it.
func (v *visit) sendText() io.Writer {
	v.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	return v.w
}

type diffLine struct{ Class, Text string }

func diffLines(diff string) (lines []diffLine) {
	inHeader := false
	for line := range strings.Lines(visibleCode(diff)) {
		class := map[byte]string{'+': "added", '-': "removed", '@': "hunk"}[line[0]]
		if inHeader = strings.HasPrefix(line, "diff ") || (inHeader && class != "hunk"); inHeader {
			class = "file"
		}
		lines = append(lines, diffLine{class, strings.TrimSuffix(line, "\n")})
	}
	return lines
}
