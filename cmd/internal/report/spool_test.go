package report

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gotest.tools/v3/assert"
)

func TestASpoolWaitsForNoReaderAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		spool, began := NewSpool(writer), time.Now()
		var want strings.Builder
		for n := range 20000 {
			fmt.Fprintln(io.MultiWriter(spool, &want), "line", n)
		}
		assert.Equal(t, time.Since(began), writePatience)

		got := make(chan []byte)
		time.AfterFunc(time.Hour, func() {
			all, _ := io.ReadAll(reader)
			got <- all
		})
		assert.Assert(t, spool.Drain(t.Context()))
		fmt.Fprint(io.MultiWriter(spool, &want), "the end")
		writer.Close()
		assert.Assert(t, string(<-got) == want.String())
	})
}

func TestASpoolGivesUpOnAStalledReaderOnlyAfterTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		defer reader.Close()
		spool, began := NewSpool(writer), time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		fmt.Fprint(spool, "unread")
		assert.Assert(t, !spool.Drain(ctx))
		assert.Assert(t, time.Since(began) >= time.Minute && time.Since(began) <= time.Minute+drainPatience)
	})
}

func TestASpoolTellsOfAClosedReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		reader.Close()
		_, err := fmt.Fprint(NewSpool(writer), "x")
		assert.ErrorIs(t, err, io.ErrClosedPipe)
	})
}
