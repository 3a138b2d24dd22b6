package plan

import (
	"slices"
	"strings"
)

// The operations of kind [KindSeed].
const (
	// FindSeed looks for saved data, and gives the sandbox clones of it.
	FindSeed = string(KindSeed) + ":find"
	// SaveSeed saves the data, if none was found.
	SaveSeed = string(KindSeed) + ":save"
)

// Seed is the profile's provision.seeded. All that [SaveSeed] waits for, directly or not, goes into the data.
type Seed struct {
	Services []string `json:"services"`
	By       []string `json:"by,omitempty"`
	Sources  []string `json:"sources,omitempty"`
	// Skipped holds the operations that saved data makes needless.
	Skipped []string `json:"skipped,omitempty"`
}

// SeedForecast says what [FindSeed] would come to, as the checkout is now.
type SeedForecast struct {
	// Outcome is "hit", "miss" or "unknown".
	Outcome string `json:"outcome"`
	Reason  string `json:"reason"`
	// Method is a [runners.CloneMethod], or empty until the engine has been tried.
	Method string `json:"method,omitempty"`
}

// Seed returns nil if the profile has no provision.seeded.
func (p *Plan) Seed() *Seed {
	if i := slices.IndexFunc(p.Operations, func(op Operation) bool { return op.ID == FindSeed }); i >= 0 {
		return p.Operations[i].Seed
	}
	return nil
}

func (f *SeedForecast) lines() []string {
	method := "volumes are cloned by " + f.Method
	if f.Method == "" {
		method = "a run finds out whether volumes can be cloned by overlay or reflink, or must be copied"
	}
	return []string{f.Outcome + ": " + f.Reason, method}
}

func listed(names []string) string { return strings.Join(names, ", ") }
