package compose

import (
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"gotest.tools/v3/assert"
)

func lookUpOuter(name string) (string, bool) { return "outer", name == "OUTER" }

func parseEnv(text string) (map[string]string, error) {
	j := &job{vars: newVariables(Request{}, nil)}
	return j.parseDotEnv(".env", text, lookUpOuter)
}

func TestEnvFilesMeanWhatTheyDoToCompose(t *testing.T) {
	pieces := []string{
		"\nA=", "\nB=", "\nexport C = ", "\nD: ", "\nOUTER", "\nOUTER=", "\nA", "\n", "\n# ", " #", " ", "\t",
		"x", "=", "$A", "${B:-y}", "${OUTER}", `"`, `"`, `'`, `'`, `\`, `\"`, `\'`, `\n`, "\nA=\"a\nB=b\"", "\nB='a\n#b'",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		var text strings.Builder
		for range 1 + random.IntN(10) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		want, wantErr := dotenv.UnmarshalWithLookup(text.String(), lookUpOuter)
		got, err := parseEnv(text.String())
		assert.Equal(t, err != nil, wantErr != nil, "%q: %v, and Compose has %v", text.String(), err, wantErr)
		if err == nil {
			assert.Assert(t, maps.Equal(got, want), "%q: %q, and Compose has %q", text.String(), got, want)
		}
	}
}

func TestAnErrorInAnEnvFileNamesItsLine(t *testing.T) {
	for _, mistake := range []string{"not a name=1", "C=${", `C="open`, "C=${MISSING:?set it}"} {
		_, err := parseEnv("# comment\nA=\"two\nlines\"\n\nB=1\n" + mistake + "\nD=1\n")
		assert.ErrorContains(t, err, ".env:6: ", mistake)
	}
}
