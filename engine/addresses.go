package engine

import (
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/cuebox/cuebox/engine/plan"
)

// noteAddresses brings the record in memory up to date with the ports that the engine has picked.
func (s *sandbox) noteAddresses() {
	if s.stack == nil {
		return
	}
	for _, address := range s.plan.Addresses {
		if value, ok := s.stack.Published(s.named(address.Container), address.Port); ok {
			s.setAddress(address.Variable, value)
		}
	}
}

func (s *sandbox) setAddress(variable, value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.record.Addresses[variable] != value {
		// Copies of the record share the map, so it is replaced and never changed.
		addresses := map[string]string{}
		maps.Copy(addresses, s.record.Addresses)
		addresses[variable] = value
		s.record.Addresses = addresses
	}
}

func (s *sandbox) setProcessPort(process string, port int) {
	s.setAddress(s.processVariable(process), net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
}

// processPort returns zero for a process that has not been started.
func (s *sandbox) processPort(process string) int {
	_, text, _ := net.SplitHostPort(s.current().Addresses[s.processVariable(process)])
	port, _ := strconv.Atoi(text)
	return port
}

func (s *sandbox) processVariable(process string) string {
	for _, address := range s.plan.Addresses {
		if address.Owner == process && address.Container == "" {
			return address.Variable
		}
	}
	return ""
}

// notePrivateAddresses gives a started container's variables their values on the private localhost.
func (s *sandbox) notePrivateAddresses(container string) {
	for _, address := range s.plan.Addresses {
		to := plan.Endpoint{Container: container, Port: address.Port}
		if i := slices.IndexFunc(s.plan.Localhost, func(local plan.LocalPort) bool { return local.To == to }); i >= 0 && address.Container == container {
			s.setAddress(address.Variable, net.JoinHostPort("127.0.0.1", strconv.Itoa(s.plan.Localhost[i].Port)))
		}
	}
}
