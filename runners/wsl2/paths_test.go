package wsl2

import (
	"flag"
	"path"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"pgregory.net/rapid"
)

var ubuntu = paths{distro: "Ubuntu", drives: map[string]string{"C": "/mnt/c/", "D": "/d"}}

func TestToLinux(t *testing.T) {
	for windows, want := range map[string]string{
		`C:\`:                         "/mnt/c",
		`c:/My Files/größe`:           "/mnt/c/My Files/größe",
		`\\?\D:\Foo\`:                 "/d/Foo",
		`C:\..\etc`:                   "/mnt/c/etc",
		"C:\\a\uf03ab":                "/mnt/c/a:b",
		`\\wsl$\Ubuntu`:               "/",
		`\\WSL.localhost\ubuntu\home`: "/home",
		`\\?\UNC\wsl$\Ubuntu\srv`:     "/srv",
	} {
		got, err := ubuntu.toLinux(windows)
		assert.Check(t, err)
		assert.Check(t, is.Equal(got, want))
	}
	for windows, want := range map[string]string{
		`E:\x`:                 "not mounted",
		`\\server\share\x`:     "network share",
		`\\?\UNC\server\share`: "network share",
		`\\wsl$\Debian\home`:   "set wsl2.distro to Debian",
	} {
		_, err := ubuntu.toLinux(windows)
		assert.Check(t, is.ErrorContains(err, want))
	}
}

func TestToWindows(t *testing.T) {
	for linux, want := range map[string]string{
		"/mnt/c":     `C:\`,
		"/d/My Code": `D:\My Code`,
		"/data":      `\\wsl.localhost\Ubuntu\data`,
		`/d/a\b`:     "D:\\a\uf05cb",
	} {
		assert.Check(t, is.Equal(ubuntu.toWindows(linux), want))
	}
}

func TestPathsRoundTrip(t *testing.T) {
	assert.NilError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		root := rapid.SampledFrom([]string{"/mnt/", "/", "/win drives/ü/"}).Draw(t, "root")
		p := paths{distro: "Ubuntu", drives: map[string]string{"C": root + "c/"}}
		names := rapid.SliceOfN(rapid.StringMatching(`[ -.0-~\n\tä☃]{1,8}`), 0, 4).Draw(t, "names")
		linux := path.Join(rapid.SampledFrom([]string{"/", root, root + "c"}).Draw(t, "start"), path.Join(names...))
		windows := p.toWindows(linux)
		back, err := p.toLinux(windows)
		assert.NilError(t, err)
		assert.Equal(t, back, linux, "through %q", windows)
	})
}
