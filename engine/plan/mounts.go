package plan

import (
	"fmt"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/cuebox/cuebox/runners"
)

func (p *planner) lowerMounts(n *node, s *service, c types.ContainerSpec) []runners.Mount {
	var mounts []runners.Mount
	at := p.serviceKey(s, "volumes")
	for _, volume := range c.Volumes {
		mount := runners.Mount{Type: runners.MountType(volume.Type), Target: volume.Target, ReadOnly: volume.ReadOnly}
		switch volume.Type {
		case types.VolumeTypeBind:
			p.lowerBind(n, at, volume, &mount)
		case types.VolumeTypeVolume:
			mount.NoCopy, mount.Subpath = valueOf(volume.Volume).NoCopy, p.subpath(s, valueOf(volume.Volume).Subpath)
			if volume.Source != "" {
				mount.Source = p.volume(n, volume.Source)
			}
		case types.VolumeTypeTmpfs:
			mount.Options = tmpfsOptions(valueOf(volume.Tmpfs))
		default:
			p.unsupported(at, "a mount is a bind, a volume or a tmpfs, not of type "+volume.Type)
		}
		mounts = append(mounts, mount)
	}
	for _, entry := range c.Tmpfs {
		target, options, _ := strings.Cut(entry, ":")
		mounts = append(mounts, runners.Mount{
			Type: runners.MountTmpfs, Target: target, Options: strings.FieldsFunc(options, func(r rune) bool { return r == ',' }),
		})
	}
	return mounts
}

func (p *planner) subpath(s *service, written string) string {
	if engine := p.facts.runner(p.plan.Runner.Name).Engine; written != "" && engine != nil && !engine.Subpaths {
		p.refuse(p.serviceKey(s, "volumes.volume.subpath"), "this engine can only mount a volume whole", "use Docker 26 or Podman 4.5 or later, or a volume of its own")
	}
	return written
}

func (p *planner) lowerBind(n *node, at place, volume types.ServiceVolumeConfig, mount *runners.Mount) {
	bind := valueOf(volume.Bind)
	mount.Source = p.hostPath(n, at, volume.Source, !volume.ReadOnly)
	mount.CreateSource, mount.Propagation, mount.Relabel = bool(bind.CreateHostPath), bind.Propagation, p.relabels(mount.Source)
	if bind.SELinux != "" && !mount.Relabel {
		p.note(Rewritten, at, "the source of %s is not relabelled: only the sandbox's own copy ever is", volume.Target)
	}
	if bind.Recursive != "" && bind.Recursive != "enabled" {
		p.unsupported(at, "a bind always includes the mounts below it, and cannot be recursive: "+bind.Recursive)
	}
}

func tmpfsOptions(tmpfs types.ServiceVolumeTmpfs) []string {
	var options []string
	if tmpfs.Size != 0 {
		options = append(options, fmt.Sprintf("size=%d", tmpfs.Size))
	}
	if tmpfs.Mode != 0 {
		options = append(options, fmt.Sprintf("mode=%o", tmpfs.Mode))
	}
	return options
}
