package spec

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var durationPart = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?)(ms|[smhd])`)

// ParseDuration reads a duration such as "90s" or "1h30m". The units are ms, s, m, h and d.
func ParseDuration(text string) (time.Duration, error) {
	if text != "" && strings.Trim(text, "0123456789.") == "" {
		return 0, fmt.Errorf("the duration %s has no unit: write \"%[1]ss\" for seconds, or use ms, m, h or d", text)
	}
	units := map[string]time.Duration{"ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour}
	var total float64
	for rest := text; ; {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil {
			return 0, fmt.Errorf(`%q is not a duration: write a number and one of ms, s, m, h or d, as in "90s" or "1h30m"`, text)
		}
		count, err := strconv.ParseFloat(part[1], 64)
		if total += math.Round(count * float64(units[part[2]])); err != nil || total >= math.MaxInt64 {
			return 0, fmt.Errorf("the duration %s is too long", text)
		}
		if rest = rest[len(part[0]):]; rest == "" {
			return time.Duration(total), nil
		}
	}
}
