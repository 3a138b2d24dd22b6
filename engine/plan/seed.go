package plan

import (
	"strings"
)

// Seed is the profile's provision.seeded. The operation "seed:find" looks for saved data, and gives the sandbox clones of it.
// If there is none, "seed:save" saves the work of all that it waits for, directly or not.
type Seed struct {
	Services []string `json:"services"`
	By       []string `json:"by,omitempty"`
	Sources  []string `json:"sources,omitempty"`
	// Skipped holds the operations that saved data makes needless.
	Skipped []string `json:"skipped,omitempty"`
}

// SeedForecast says whether a run would find saved data, as the checkout is now.
type SeedForecast struct {
	// Outcome is "hit", "miss" or "unknown".
	Outcome string `json:"outcome"`
	Reason  string `json:"reason"`
	// Method is a [runners.CloneMethod], or empty until the engine has been tried.
	Method string `json:"method,omitempty"`
}

func (f *SeedForecast) lines() []string {
	method := "volumes are cloned by " + f.Method
	if f.Method == "" {
		method = "a run finds out whether volumes can be cloned by overlay or reflink, or must be copied"
	}
	return []string{f.Outcome + ": " + f.Reason, method}
}

func listed(names []string) string { return strings.Join(names, ", ") }
