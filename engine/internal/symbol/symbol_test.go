package symbol

import (
	"testing"

	"gotest.tools/v3/assert"
	"pgregory.net/rapid"

	"github.com/cuebox/cuebox/runners"
)

func TestUnknownSymbolsStay(t *testing.T) {
	values := Values{"${CUEBOX_A}": "${CUEBOX_B}", "${CUEBOX_B}": "b"}
	for text, want := range map[string]string{
		"${CUEBOX_A}/${CUEBOX_B}":  "${CUEBOX_B}/b",
		"${CUEBOX_C} ${CUEBOX_B}":  "${CUEBOX_C} b",
		"${CUEBOX_${CUEBOX_B}}":    "${CUEBOX_b}",
		"$CUEBOX_B ${B} ${CUEBOX_": "$CUEBOX_B ${B} ${CUEBOX_",
	} {
		assert.Equal(t, values.String(text), want)
	}
}

func TestAnyBytesArriveInAContainerAsTheyAre(t *testing.T) {
	holding := func(text string) runners.Container {
		return runners.Container{
			Env: []string{"TOKEN=" + text}, Entrypoint: []string{}, Labels: map[string]string{text: text},
			Health: &runners.Health{Test: []string{text}}, Mounts: []runners.Mount{{Type: runners.MountBind, Source: text}},
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		value := string(rapid.SliceOf(rapid.Byte()).Draw(t, "value"))
		planned := holding("${CUEBOX_SECRET_T}")
		assert.DeepEqual(t, Expand(planned, Values{"${CUEBOX_SECRET_T}": value}), holding(value))
		assert.DeepEqual(t, planned, holding("${CUEBOX_SECRET_T}"))
	})
}
