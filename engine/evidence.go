package engine

import (
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sync/errgroup"

	"github.com/cuebox/cuebox/engine/event"
)

// saveServiceLogs writes the whole output of every service and process to the logs.
func (r *round) saveServiceLogs(ctx context.Context) {
	if len(r.unmasked) > 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, evidenceTimeout)
	defer cancel()
	members := r.stack.Members()
	r.result.Services = make([]event.Service, len(members))
	var saves errgroup.Group
	saves.SetLimit(16)
	for i, member := range members {
		path := r.store.Logs(r.id, "services", member.Name+".log")
		r.result.Services[i] = event.Service{Name: member.Name, Restarts: member.Restarts, Addresses: r.addressesOf(member.Name), Log: path}
		saves.Go(func() error {
			log, err := createFile(path)
			if err != nil {
				return err
			}
			return errors.Join(member.CopyOutput(ctx, log, false), log.Close())
		})
	}
	if err := saves.Wait(); err != nil {
		r.warn("the services' logs are incomplete: " + err.Error())
	}
}

func (s *sandbox) addressesOf(owner string) []string {
	var addresses []string
	for _, address := range s.plan.Addresses {
		if value, ok := s.current().Addresses[address.Variable]; ok && address.Owner == owner {
			addresses = append(addresses, address.Variable+"="+value)
		}
	}
	return addresses
}

func (r *round) collectArtifacts(ctx context.Context, globs []string) error {
	if r.workspace == nil || r.current().Workspace == "" {
		return errUnreachable
	}
	if err := r.settle(ctx, func(name string) bool { return mayHold(name, globs) }); err != nil {
		return err
	}
	dir := r.store.Logs(r.id, "artifacts")
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	files, err := r.workspace.Collect(globs, dir, r.mask.Writer)
	if files > 0 {
		r.result.Artifacts = dir
	}
	return err
}

// mayHold reports whether a glob could match the path name, or something in it.
func mayHold(name string, globs []string) bool {
	return name == "." || slices.ContainsFunc(globs, func(glob string) bool {
		base := path.Clean(glob)
		if strings.ContainsAny(base, `*?[{\`) {
			base, _ = doublestar.SplitPattern(base)
		}
		return base == "." || strings.HasPrefix(name+"/", base+"/") || strings.HasPrefix(base, name+"/")
	})
}
