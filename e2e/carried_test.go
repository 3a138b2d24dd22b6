package e2e

import (
	"crypto/tls"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/e2e/testbed"
	"github.com/cuebox/cuebox/e2e/testbed/sshd"
)

// carriedStack passes only if files get there and back, and connections get there.
const carriedStack = `
-- compose.yaml --
services:
  web: {image: busybox, command: httpd -f -p 80 -h /site, ports: ["80"], volumes: ["./site:/site"]}
-- cuebox.yaml --
profiles:
  e2e:
    extends: compose-e2e
    provision: {ready: {web: {http: "http://web:80/"}}}
    validate:
      steps:
        write: {service: web, run: "cp /site/index.html /site/copy && stat -c %u /site/index.html >/site/owner"}
        read: {needs: [write], run: "curl -fsS http://$CUEBOX_ADDR_WEB_80/ | cmp - site/copy && test -s site/owner"}
-- site/index.html --
hi
`

// The testbed's engines have a /dev/shm of their own, as Docker-in-Docker has its own disk.
func TestAWorkspaceOutOfTheEnginesSightIsCarried(t *testing.T) {
	t.Parallel()
	onEngines(t, "any", func(t *testing.T, engine testbed.Engine) {
		f := newFixture(t, engine, carriedStack)
		assert.Check(t, cmp.Regexp(`files +ok +shared.*\n  ports +ok +shared`, f.run(0, "doctor", "--runner", engine.Kind).stdout()))
		assert.Check(t, cmp.Len(glob(f.path("state", "sharing")), 0), "an engine on this machine was tested with a container")

		hidden, err := os.MkdirTemp("/dev/shm", "cuebox-e2e")
		assert.NilError(t, err)
		t.Cleanup(func() { os.RemoveAll(hidden) })
		assert.NilError(t, os.Chmod(hidden, 0o777))
		assert.NilError(t, os.Symlink(hidden, f.path("state-hidden")))
		f.env = append(f.env, "CUEBOX_STATE_DIR="+hidden)
		assert.Check(t, cmp.Regexp(`files +ok +not shared.*\n  ports +ok +shared`, f.run(0, "doctor", "--runner", engine.Kind).stdout()))
		f.run(0, "run")
		f.assertClean()
	})
}

func TestInsideAContainerWithTheEnginesSocket(t *testing.T) {
	t.Parallel()
	onEngines(t, "docker podman4 podman5 rootless", func(t *testing.T, engine testbed.Engine) {
		f := newFixture(t, engine, carriedStack)
		program, err := plainBinary()
		assert.NilError(t, err)
		assert.NilError(t, os.Mkdir(f.path("state"), 0o755))
		assert.NilError(t, os.Chown(f.path("state"), engine.UID, engine.GID))
		variable, _, _ := strings.Cut(engine.Env()[0], "=")
		output := f.cli("run", "--rm", "-v", program+":/usr/local/bin/cuebox:ro", "-v", engine.Socket+":/engine.sock", "-v", f.repo+":/repo:ro",
			"-v", f.path("state")+":/state", "-w", "/repo", "-e", variable+"=unix:///engine.sock", "-e", "CUEBOX_STATE_DIR=/state",
			"debian:bookworm-slim", "sh", "-c", "cuebox plan && cuebox run && cuebox plan")
		assert.Check(t, cmp.Regexp(`(?s)a run tests whether it shares.*passed.*it cannot see this machine's files.*its ports do not answer`, output))
	})
}

// serveOverTLS puts the fixture's engine at a loopback address, and returns that with the folder of its certificate.
func serveOverTLS(f *fixture) (address, certificates string) {
	borrowed := httptest.NewTLSServer(nil)
	borrowed.Close()
	f.write(f.path("certs", "ca.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: borrowed.Certificate().Raw})))
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: borrowed.TLS.Certificates, MinVersion: tls.VersionTLS12})
	assert.NilError(f.t, err)
	f.t.Cleanup(func() { listener.Close() })
	relay := func(near net.Conn) {
		defer near.Close()
		far, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: f.engine.Socket})
		if err != nil {
			return
		}
		defer far.Close()
		go func() {
			_, _ = io.Copy(far, near)
			_ = far.CloseWrite()
		}()
		_, _ = io.Copy(near, far)
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go relay(near)
		}
	}()
	return listener.Addr().String(), f.path("certs")
}

func TestTheAddressDoesNotDecideWhatIsShared(t *testing.T) {
	t.Parallel()
	onEngines(t, "docker distant", func(t *testing.T, engine testbed.Engine) {
		f := newFixture(t, engine, carriedStack)
		address, certificates := serveOverTLS(f)
		f.env = append(f.env, "DOCKER_HOST=tcp://"+address, "DOCKER_TLS_VERIFY=1", "DOCKER_CERT_PATH="+certificates)
		f.run(0, "run")
		assert.Equal(t, strings.Contains(f.run(0, "plan").stdout(), "carrie"), engine.Name == "distant")

		// The answer is remembered, so only the doctor needs the image again.
		f.env = append(f.env, "CUEBOX_HELPER_IMAGE=localhost:1/absent")
		assert.Check(t, !strings.Contains(f.run(0, "plan").stdout(), "a run tests"))
		assert.Check(t, cmp.Regexp(`sharing +no +files and ports could not be tested: .*localhost:1/absent`, f.run(0, "doctor", "--runner", engine.Kind).stdout()))

		f.env = append(f.env, "CUEBOX_CARRY=ports")
		plan := f.run(0, "plan").stdout()
		assert.Check(t, strings.Contains(plan, "carries each connection") && !strings.Contains(plan, "mount is carried"), plan)
		f.env = append(f.env, "CUEBOX_CARRY=yes")
		f.run(2, "plan").await("write none, files, ports or all")
	})
}

func TestKillingARunWhileItTestsTheEngineLeavesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Distant(t), carriedStack)
	address, certificates := serveOverTLS(f)
	f.env = append(f.env, "DOCKER_HOST=tcp://"+address, "DOCKER_TLS_VERIFY=1", "DOCKER_CERT_PATH="+certificates)
	run := f.start("run", "--", "sleep", "600")
	// The folder has the container's name, and lasts longer.
	var folders []string
	for deadline := time.Now().Add(patience); len(folders) == 0 && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		folders = glob(f.path("state", "sharing", "cuebox-*"))
	}
	run.signal(syscall.SIGKILL)
	assert.Assert(t, cmp.Len(folders, 1))
	f.awaitKeeper()
	assert.Check(t, cmp.Len(glob(folders[0]), 0))
	assert.ErrorContains(t, f.call(http.MethodGet, "/containers/"+filepath.Base(folders[0])+"/json", nil), "404")
}

func TestAnEngineBehindSSHIsCarriedTo(t *testing.T) {
	t.Parallel()
	engine := testbed.Distant(t)
	server := sshd.Start(t, sshd.Options{User: "root", Env: engine.Env()})
	f := newFixture(t, engine, carriedStack)
	f.write(f.path("ssh.txt"), "#!/bin/sh\nexec "+testbed.Tool(t, "ssh")+" -F "+server.Config+" \"$@\"\n")
	f.exec(testbed.Tool(t, "install"), f.path("ssh.txt"), f.path("bin", "ssh")).exits(0)
	f.env = append(f.env, "DOCKER_HOST=ssh://"+server.Alias)
	f.run(0, "run")
}

func TestWatchCarriesOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Distant(t), `
-- cuebox.yaml --
profiles:
  e2e:
    provision: {steps: {install: {image: busybox, run: "stat -c %z still.txt >installed"}}}
    validate:
      steps:
        test: {image: busybox, run: "test ! -e leftover && touch leftover && stat -c %z still.txt | cmp - installed && grep -x good edited.txt"}
-- still.txt --
-- edited.txt --
good
`)
	s := f.watch()
	s.gives("passed")
	f.save("edited.txt", "evil\n")
	s.gives("failed")
	f.save("edited.txt", "good\n")
	s.gives("passed")
	s.stop()
}
