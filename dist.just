# Build release archives, Debian packages and checksums in dist/
dist targets="linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64":
    #!/usr/bin/env bash
    set -euo pipefail
    version=${VERSION:-$(git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || echo "0.0.0+$(git rev-parse --short HEAD)")}
    version=${version#v}
    export CGO_ENABLED=0 SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
    build() { go build -trimpath -ldflags "-s -w -X github.com/cuebox/cuebox/cmd/internal/cli.version=$version" -o "$1" ./cmd/cuebox; }
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    build "$work/native"
    for target in {{ targets }}; do
        GOOS=${target%/*} GOARCH=${target#*/} build "$work/cuebox"
        cmd/cuebox/package.sh "$version" "$target" "$work/cuebox" "$work/native" "$work/dist"
    done
    (cd "$work/dist" && sha256sum cuebox_* >checksums.txt)
    rm -rf dist
    mv "$work/dist" dist
    ls dist

# Write docs/cli.md and the Makefile from the commands themselves, and list new promises
docs:
    go test ./cmd/internal/cli -run 'TestGenerated' -update
    go test ./e2e -run 'TestPromisesAreKept' -update
