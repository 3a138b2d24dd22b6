package cli

// preference is the engine that a profile gets if it names no runner.
type preference struct {
	Runner string `json:"runner"`
	Reason string `json:"reason"`
}

// preferredEngine returns nil if no engine works.
func preferredEngine(found []diagnosis) *preference {
	var best diagnosis
	for _, d := range found {
		if d.engine != nil && (best.engine == nil || d.engine.Outranks(*best.engine)) {
			best = d
		}
	}
	if best.engine == nil {
		return nil
	}
	return &preference{best.Name, best.engine.FoundBy}
}

func (p *preference) rows() []diagnosis {
	if p == nil {
		return nil
	}
	return []diagnosis{{Name: "engine", Works: true, Detail: "a run would take " + p.Runner + ": " + p.Reason}}
}
