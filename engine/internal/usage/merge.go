package usage

import "github.com/minion-appliance/minion/internal/modelapi"

// Merge adds another store's answer to the same query. The IDs of that store's jobs get a prefix.
func Merge(r, other Report, prefix string) Report {
	places := map[string]int{}
	key := func(g Group) (key string) {
		for _, d := range r.GroupBy {
			key += g.Value(d) + "\x00"
		}
		return key
	}
	for i, g := range r.Groups {
		places[key(g)] = i
	}
	for _, g := range other.Groups {
		if g.Job != "" {
			g.Job = prefix + g.Job
		}
		if at, known := places[key(g)]; known {
			r.Groups[at].Figures = r.Groups[at].plus(g.Figures)
		} else {
			r.Groups = append(r.Groups, g)
		}
	}
	r.Totals = r.Totals.plus(other.Totals)
	r.sort()
	return r
}

func (f Figures) plus(g Figures) Figures {
	s := sum{
		jobs: f.Jobs + g.Jobs, published: f.Published + g.Published, failed: f.Failed + g.Failed,
		calls: f.Calls + g.Calls, reported: f.Reported + g.Reported, incomplete: f.Incomplete + g.Incomplete, unpriced: f.Unpriced + g.Unpriced,
	}
	for _, part := range []Spending{f.Spending, g.Spending} {
		if part.Total != nil {
			s.used = s.used.Plus(modelapi.Usage{Input: *part.Input, CacheRead: *part.CacheRead, CacheCreation: *part.CacheCreation, Output: *part.Output})
		}
		if part.Cost != nil {
			s.cost += *part.Cost
		}
	}
	s.used.Reported, s.used.Incomplete = s.reported > 0, s.incomplete > 0
	return s.figures()
}
