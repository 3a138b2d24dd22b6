package runnertest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/runners"
)

func checkVolumes(c *sandboxCase) {
	store := c.sandbox.Capabilities().Volumes
	if store == nil {
		return
	}
	helper := runners.Helper{Images: []runners.ImageRequest{{Ref: c.options.Image, Policy: "never"}}}
	placesOf := func(short string) runners.Places {
		return runners.Places{List: []runners.Place{{Volume: *c.volume(short + "-data").Volume}}, Helper: helper}
	}
	wanted := runners.Base{Entry: "conformance", Owner: "suite", Places: 1, Expires: time.Now().Add(time.Hour)}

	writer := c.start(c.withVolume("writer", `trap "exit 0" TERM; echo kept > /data/file; echo written; sleep 600 & wait`))
	c.until("it has written", func() bool { return strings.Contains(c.logs(writer, false), "written") })
	saved, err := store.Save(c.ctx, wanted, placesOf("writer"), func(copyAll func() error) error {
		return store.Frozen(c.ctx, func() error {
			brief, cancel := context.WithTimeout(c.ctx, 2*time.Second)
			defer cancel()
			exit, err := writer.Exec(brief, runners.Exec{Args: []string{"true"}})
			assert.Check(c, err != nil || exit != 0, "a frozen container ran a command")
			return copyAll()
		})
	})
	assert.NilError(c, err)
	exit, _ := c.exec(writer, "true")
	assert.Check(c, is.Equal(exit, 0), "after the thaw")

	var archive bytes.Buffer
	assert.NilError(c, store.Export(c.ctx, saved, helper, func(_ int, write func(io.Writer) error) error { return write(&archive) }))
	assert.NilError(c, store.RemoveBase(c.ctx, saved))
	assert.Check(c, is.ErrorIs(store.Clone(c.ctx, saved, placesOf("reader")), runners.ErrDamaged))
	load := func(archive []byte) (runners.Base, error) {
		return store.Import(c.ctx, wanted, helper, func(_ int, read func(io.Reader) error) error { return read(bytes.NewReader(archive)) })
	}
	_, err = load(archive.Bytes()[:bytes.Index(archive.Bytes(), []byte("kept"))+2])
	assert.Check(c, err != nil, "half an archive was taken")
	loaded, err := load(archive.Bytes())
	assert.NilError(c, err)

	// What is written to a clone is gone from the next.
	reader := c.withVolume("reader", "cat /data/file; echo spoilt > /data/file")
	for range 2 {
		assert.NilError(c, store.Clone(c.ctx, loaded, placesOf("reader")))
		assert.Check(c, is.Equal(c.logs(c.start(reader), true), "kept\n"))
		assert.NilError(c, c.sandbox.Remove(c.ctx, runners.KindContainer, reader.Container.Name))
	}
	assert.Check(c, errors.Is(store.RemoveBase(c.ctx, loaded), runners.ErrConflict), "a base went from under its clone")
	assert.NilError(c, store.Clone(c.ctx, runners.Base{}, placesOf("reader")))
	assert.NilError(c, store.RemoveBase(c.ctx, loaded))
}
