// Package stack runs a sandbox's services and processes: it creates and starts
// them, tells when they are ready, notices when they die, and removes them.
//
// It takes the parts of a plan with their symbols already expanded.
package stack

import (
	"context"
	"slices"
	"sync"

	"github.com/cuebox/cuebox/engine/internal/fault"
	"github.com/cuebox/cuebox/engine/internal/mask"
	"github.com/cuebox/cuebox/engine/internal/state"
	"github.com/cuebox/cuebox/runners"
)

// Config is what a [Stack] works with.
type Config struct {
	// Sandbox is the sandbox's id.
	Sandbox string
	Host    runners.Host
	// Engine is nil if the sandbox has no containers.
	Engine  runners.Containers
	Pending state.Pending
	// Scratch is a private local folder that goes when the sandbox does.
	Scratch string
	Mask    *mask.Masker
	// Broke is called, from any goroutine, when something that was ready dies.
	Broke func(*fault.Error)
}

// Stack is the running part of one sandbox. It is safe for concurrent use.
type Stack struct {
	Config

	// watching lasts as long as the stack, so that members are watched between operations.
	watching context.Context
	stop     context.CancelFunc
	watchers sync.WaitGroup

	mu      sync.Mutex
	created map[string]runners.Container
	members []*member
	images  map[string]runners.Image
	leases  []runners.Lock
	// strict is set while validate steps run, when not even a restart policy excuses a death.
	strict bool
	// seesProcesses is set once a container's process has been found on the host.
	seesProcesses bool
}

// New returns an empty stack.
func New(ctx context.Context, config Config) *Stack {
	s := &Stack{Config: config, created: map[string]runners.Container{}, images: map[string]runners.Image{}}
	s.watching, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	return s
}

// Close stops watching the members, and leaves them running.
func (s *Stack) Close() {
	s.stop()
	s.watchers.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, lease := range s.leases {
		_ = lease.Close()
	}
	s.leases = nil
}

// member returns the started container or process with this key, or nil.
func (s *Stack) member(key string) *member {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.members, func(m *member) bool { return m.key == key }); i >= 0 {
		return s.members[i]
	}
	return nil
}

func (s *Stack) all() []*member {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.members)
}

func (s *Stack) add(m *member) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members = append(s.members, m)
}

// retire forgets a member that is about to be ended on purpose, and returns it or nil.
func (s *Stack) retire(key string) *member {
	m := s.member(key)
	if m == nil {
		return nil
	}
	m.excuse()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members = slices.DeleteFunc(s.members, func(other *member) bool { return other == m })
	return m
}

// creating brackets a call that creates something, so that a keeper knows to wait for it.
func (s *Stack) creating(name string, call func() error) error {
	if err := s.Pending.Begin(name); err != nil {
		return err
	}
	defer s.Pending.End(name)
	return call()
}
