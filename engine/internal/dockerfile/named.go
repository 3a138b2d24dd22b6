package dockerfile

import "path/filepath"

// Named returns the absolute paths and globs of what the build asks for by name: its Dockerfile and the sources that it copies.
func (c *Context) Named() []string {
	var named []string
	if filepath.IsAbs(c.recipe[0]) {
		named = append(named, c.recipe[0])
	}
	for _, source := range c.sources {
		named = append(named, filepath.Join(c.given, source))
	}
	return named
}
