package web

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
)

// keptPosts is how many of its latest posts a session recognises.
const keptPosts = 32

// A post is one form, as it was filled in on one showing of a page.
type post struct {
	digest [sha256.Size]byte

	mu sync.Mutex // held while it is carried out
	// location and notice are its answer, once it has succeeded.
	location, notice string
}

// posts are a session's latest.
type posts struct {
	mu     sync.Mutex
	latest []*post
}

func (ps *posts) findOrAdd(digest [sha256.Size]byte) *post {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if at := slices.IndexFunc(ps.latest, func(p *post) bool { return p.digest == digest }); at >= 0 {
		return ps.latest[at]
	}
	p := &post{digest: digest}
	ps.latest = append(ps.latest[max(0, len(ps.latest)-keptPosts+1):], p)
	return p
}

// once carries a form out. A repeat of one that has succeeded, as from a double
// click, does nothing and gets the same answer. One that has failed is tried again.
func (v *visit) once(handle func(*visit) error) error {
	if v.session == nil || v.form("page") == "" {
		return handle(v)
	}
	digest, err := v.formDigest()
	if err != nil {
		return err
	}
	p := v.session.posts.findOrAdd(digest)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.location != "" {
		return v.done(p.location, "%s", p.notice)
	}
	if err := handle(v); err != nil {
		return err
	}
	p.location, p.notice = v.w.Header().Get("Location"), v.notice
	return nil
}

func (v *visit) formDigest() (digest [sha256.Size]byte, _ error) {
	hash := sha256.New()
	fmt.Fprintln(hash, v.r.URL.Path, v.r.PostForm.Encode())
	if v.r.MultipartForm != nil {
		for _, name := range slices.Sorted(maps.Keys(v.r.MultipartForm.File)) {
			file, _, err := v.r.FormFile(name)
			if err != nil {
				return digest, err
			}
			_, err = io.Copy(hash, file)
			file.Close()
			if err != nil {
				return digest, err
			}
		}
	}
	return [sha256.Size]byte(hash.Sum(nil)), nil
}
