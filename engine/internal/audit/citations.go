package audit

import "github.com/minion-appliance/minion/internal/text"

// A source is the audited commit, with what has been learnt of it.
type source struct {
	lines  Lines
	counts map[string]int
}

func checkCitations(records []record, units []unit, lines Lines) error {
	s := source{lines: lines, counts: map[string]int{}}
	for i, r := range records {
		if err := s.checkRecord(r, place{file: findingsFile}.in(i)); err != nil {
			return err
		}
	}
	for i, u := range units {
		if err := s.checkUnit(u, place{file: ledgerFile}.in(i)); err != nil {
			return err
		}
	}
	return nil
}

func (s source) checkRecord(r record, at place) error {
	for i, step := range r.Trace {
		if err := s.checkLine(step.citation, at.in("trace", i)); err != nil {
			return err
		}
	}
	for i, cited := range r.Evidence {
		if err := s.checkLine(cited, at.in("evidence", i)); err != nil {
			return err
		}
	}
	return nil
}

// checkUnit leaves out the paths of checks, which are those of their review.
func (s source) checkUnit(u unit, at place) error {
	if err := s.checkPaths(u.StartingPaths, at.in("starting_paths")); err != nil {
		return err
	}
	for i, attempt := range u.Attempts {
		if err := s.checkPaths(attempt.ReviewedPaths, at.in("attempts", i, "reviewed_paths")); err != nil {
			return err
		}
	}
	return s.checkPaths(u.ReviewedPaths, at.in("reviewed_paths"))
}

func (s source) checkLine(cited citation, at place) error {
	count, err := s.count(cited.File, at.in("file"))
	if err == nil && cited.Line > count {
		return at.in("line").invalid("line %d is past the end of %.200q, which has %s", cited.Line, cited.File, text.Count(count, "line"))
	}
	return err
}

func (s source) checkPaths(paths []string, at place) error {
	for i, path := range paths {
		if _, err := s.count(path, at.in(i)); err != nil {
			return err
		}
	}
	return nil
}

func (s source) count(path string, at place) (int, error) {
	if count, known := s.counts[path]; known {
		return count, nil
	}
	count, exists, err := s.lines(path)
	if err != nil {
		return 0, err
	}
	if !exists {
		return 0, at.invalid("%.200q does not exist at the audited commit", path)
	}
	s.counts[path] = count
	return count, nil
}
