import 'dist.just'

# List the recipes
default:
    @just --list

# Build ./cuebox
build:
    go build ./cmd/cuebox

# Run the tests, on the testbed's engines if it is up
test *args="./...":
    {{ use_testbed }}; go test {{ args }}

# End runs at random moments, and check that nothing is left
kill-test kills="200" seed="1":
    {{ use_testbed }}; CUEBOX_TEST_KILLS={{ kills }} CUEBOX_TEST_SEED={{ seed }} go test ./e2e -v -timeout 2h -run TestKills

# Boot a guest with systemd and cgroup v2 (as root), and run a smoke set there as an ordinary user
test-guest: testbed
    e2e/testbed/guest.sh test

# Check formatting and lint, tests included
lint:
    go vet ./...
    golangci-lint run

# Install and start the real engines (as root), or run another command of the testbed
testbed command="up":
    {{ if command == "up" { testbed + " install &&" } else { "" } }} {{ testbed }} {{ command }}

# Measure cuebox against Compose
bench *args:
    {{ use_testbed }}; go run ./e2e/bench {{ args }}

testbed := "e2e/testbed/testbed.sh"
use_testbed := 'if [ -z "${CUEBOX_TEST_ENGINES-}" ] && ' + testbed + ' status 2>/dev/null; then eval "$(' + testbed + ' env)"; fi'
