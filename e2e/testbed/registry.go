package testbed

import (
	"strings"
	"testing"
)

// ImageRegistry is a plain-HTTP registry on loopback that every engine may pull from and push to.
// It starts out with busybox:latest alone. Tests share it, so each pushes under a name of its own.
type ImageRegistry struct {
	Addr           string // host:port, the prefix of its images' names
	User, Password string // empty where no login is needed
}

// Registry returns the registry that is open to all.
func Registry(t testing.TB) ImageRegistry {
	t.Helper()
	return ImageRegistry{Addr: setting(t, "CUEBOX_TEST_REGISTRY")}
}

// AuthRegistry returns the registry that demands a login.
func AuthRegistry(t testing.TB) ImageRegistry {
	t.Helper()
	addr := setting(t, "CUEBOX_TEST_AUTH_REGISTRY")
	user, password, _ := strings.Cut(setting(t, "CUEBOX_TEST_AUTH_REGISTRY_LOGIN"), ":")
	return ImageRegistry{Addr: addr, User: user, Password: password}
}
