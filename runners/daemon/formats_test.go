package daemon

import (
	"context"
	"io"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/cuebox/cuebox/runners"
)

// format1 holds files as the first version of each format wrote them. They never change.
const format1 = "testdata/format1"

func TestGatewaysOfFormat1AreRead(t *testing.T) {
	files := gatewayFilesIn(format1)
	assert.DeepEqual(t, files.list(runners.KindNetwork), []string{"net"})
	network, _, err := files.network("net").Read()
	assert.NilError(t, err)
	assert.Equal(t, network.Subnet, netip.MustParsePrefix("198.18.4.0/22"))
	assert.DeepEqual(t, network.Rules, runners.HostRules{
		Allowed: runners.HostList{"example.com:443"}, Audit: true, Ceilings: []runners.HostList{{"*.com"}}, Closed: true,
	})

	container, _, err := files.container("db-1").Read()
	assert.NilError(t, err)
	assert.DeepEqual(t, container, runners.Networking{Networks: []runners.Attachment{{Network: "net", Aliases: []string{"db"}}}, Hostname: "primary"})
}

func TestSavedVolumesOfFormat1AreFound(t *testing.T) {
	label, err := os.ReadFile(format1 + "/seal.json")
	assert.NilError(t, err)
	bases := basesAmong([]runners.Resource{
		{Name: "cuebox-saved-v1-a", Path: "/volumes/a"},
		{Name: "cuebox-saved-v1-a-whole", Labels: map[string]string{"cuebox.saved": string(label)}},
		{Name: "layers", Labels: map[string]string{"cuebox.clone-of": "cuebox-saved-v1-a"}},
	})
	assert.Equal(t, len(bases), 1)
	created := time.Date(2026, 12, 31, 10, 0, 0, 0, time.UTC)
	assert.Equal(t, bases[0], savedBase{name: "cuebox-saved-v1-a", path: "/volumes/a", inUse: true, seal: seal{
		Entry: "9ad6e13cc814", Owner: "state", Places: 2, Created: created, Expires: created.AddDate(0, 0, 7), Bytes: 4096, Listing: "digest",
		Cloning: cloning{Method: runners.CloneByOverlay, TakesRoot: true, Engine: "28.5.2"},
	}})
}

type imageLoader struct {
	runners.ImageArchiver
	loaded strings.Builder
}

func (l *imageLoader) LoadImage(_ context.Context, archive io.Reader) error {
	_, err := io.Copy(&l.loaded, archive)
	return err
}

func TestACachedImageOfFormat1IsLoaded(t *testing.T) {
	dir, engine := t.TempDir(), &imageLoader{} // A cache removes what it takes for damaged.
	assert.NilError(t, os.CopyFS(dir, os.DirFS(format1)))
	assert.Assert(t, imageCache{dir: dir, archiver: engine, log: io.Discard}.load(t.Context(), "key"))
	assert.Equal(t, engine.loaded.String(), "an archive")
}
