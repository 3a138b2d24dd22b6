package engine

import (
	"testing"

	"gotest.tools/v3/assert"
	"pgregory.net/rapid"

	"github.com/cuebox/cuebox/runners"
)

func TestExpandLeavesAloneWhatItDoesNotKnow(t *testing.T) {
	values := symbols{"${CUEBOX_A}": "${CUEBOX_B}", "${CUEBOX_B}": "b"}
	for text, want := range map[string]string{
		"${CUEBOX_A}/${CUEBOX_B}":  "${CUEBOX_B}/b",
		"${CUEBOX_C} ${CUEBOX_B}":  "${CUEBOX_C} b",
		"${CUEBOX_${CUEBOX_B}}":    "${CUEBOX_b}",
		"$CUEBOX_B ${B} ${CUEBOX_": "$CUEBOX_B ${B} ${CUEBOX_",
	} {
		assert.Equal(t, values.expand(text), want)
	}
}

func TestAnyValueArrivesInAContainerAsItIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.String().Draw(t, "value")
		planned := runners.Container{Env: []string{"TOKEN=${CUEBOX_SECRET_T}"}, Entrypoint: []string{}}
		got := expand(planned, symbols{"${CUEBOX_SECRET_T}": value})
		assert.DeepEqual(t, got, runners.Container{Env: []string{"TOKEN=" + value}, Entrypoint: []string{}})
	})
}
