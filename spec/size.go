package spec

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Size is a number of bytes.
type Size int64

var sizePattern = regexp.MustCompile(`(?i)^([0-9]+(?:\.[0-9]+)?) ?([kmgt]?)(i?)(b?)$`)

// parseSize reads a size such as "512MiB". KB, MB, GB and TB count in thousands; the
// other spellings count in 1024s, as "512m" does in a Compose file.
func parseSize(text string) (Size, error) {
	part := sizePattern.FindStringSubmatch(strings.ToLower(text))
	switch {
	case part == nil || part[2] == "" && part[3] != "":
		return 0, fmt.Errorf(`%q is not a size: write a number and one of B, KiB, MiB, GiB or TiB, as in "512MiB"`, text)
	case part[2] == "" && part[4] == "":
		return 0, fmt.Errorf(`the size %s has no unit: write "%[1]sB" for bytes, or use KiB, MiB, GiB or TiB`, text)
	}
	base := 1024.0
	if part[3] == "" && part[4] != "" {
		base = 1000
	}
	count, err := strconv.ParseFloat(part[1], 64)
	if part[2] != "" {
		count *= math.Pow(base, float64(strings.Index("kmgt", part[2])+1))
	}
	switch {
	case err != nil || count >= math.MaxInt64:
		return 0, fmt.Errorf("the size %s is too large", text)
	case count < 1:
		return 0, fmt.Errorf("the size %s is less than one byte", text)
	}
	return Size(count), nil
}

// String writes the size exactly, in the largest unit that divides it.
func (s Size) String() string {
	for _, unit := range []struct {
		bytes Size
		name  string
	}{{1 << 40, "TiB"}, {1 << 30, "GiB"}, {1e9, "GB"}, {1 << 20, "MiB"}, {1e6, "MB"}, {1 << 10, "KiB"}, {1e3, "KB"}} {
		if s != 0 && s%unit.bytes == 0 {
			return fmt.Sprintf("%d%s", s/unit.bytes, unit.name)
		}
	}
	return fmt.Sprintf("%dB", int64(s))
}
