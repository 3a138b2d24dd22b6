package plan

import "path/filepath"

func (p *planner) describeWatch() {
	watch := p.profile.Watch
	p.plan.Watch = Watch{Paths: watch.Paths, Ignore: watch.Ignore, Reset: watch.Reset, Live: watch.Live, Files: p.profile.Files}
	for _, s := range p.stack.used {
		for _, trigger := range valueOf(s.Develop).Watch {
			if !filepath.IsAbs(trigger.Path) {
				trigger.Path = filepath.Join(p.stack.project.WorkingDir, trigger.Path)
			}
			path, err := filepath.Rel(p.profile.Root, trigger.Path)
			if err != nil || path != "." && !filepath.IsLocal(path) {
				p.note(NoBearing, p.serviceKey(s, "develop.watch"), "%s lies outside the repository, where nothing is watched", filepath.Base(trigger.Path))
				continue
			}
			rule := WatchRule{
				Service: s.Name, Action: string(trigger.Action), Path: filepath.ToSlash(path),
				Include: trigger.Include, Ignore: trigger.Ignore, Target: trigger.Target, InitialSync: trigger.InitialSync,
			}
			if len(trigger.Exec.Command) > 0 {
				rule.Exec = new(lowerHook(trigger.Exec))
			}
			p.plan.Watch.Rules = append(p.plan.Watch.Rules, rule)
		}
	}
}
