package report

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/cuebox/cuebox/cmd/internal/report/owned"
	"github.com/cuebox/cuebox/engine/event"
)

// WriteDir writes index.html, result.json, junit.xml and copies of the logs and artifacts to
// dir, in place of an earlier report. If a file that it did not write is in the way, it changes nothing.
func WriteDir(dir string, results []event.Result, more ...owned.File) error {
	b := bundle{sources: map[string]string{}, taken: map[string]bool{}}
	var errs []error
	var copied []event.Result
	originals := slices.Clone(results)
	for i, name := range runNames(results) {
		r, err := b.adopt(name, results[i])
		copied, errs = append(copied, r), append(errs, err)
		originals[i].Tests = r.Tests // JUnit reads the logs where they are, and names the attachments' copies
	}
	files := append([]owned.File{
		{Name: "result.json", Write: func(w io.Writer) error { return WriteJSON(w, copied, true) }},
		{Name: "junit.xml", Write: func(w io.Writer) error { return WriteJUnit(w, originals) }},
		{Name: "index.html", Write: func(w io.Writer) error { return writeHTML(w, copied, b.sources) }},
	}, slices.Concat(more, b.copies)...)
	if err := errors.Join(append(errs, owned.Replace(dir, files))...); err != nil {
		return fmt.Errorf("cannot write the report to %s: %w", dir, err)
	}
	return nil
}

// bundle gathers the files that a report takes along.
type bundle struct {
	copies  []owned.File
	sources map[string]string // from a name in the report to the original
	taken   map[string]bool
}

// adopt returns the result with the paths of the copies, which are relative to the report.
func (b *bundle) adopt(name string, r event.Result) (event.Result, error) {
	r.Logs = b.claim("logs", name, "")
	r.Outcomes, r.Services = slices.Clone(r.Outcomes), slices.Clone(r.Services)
	for i, o := range r.Outcomes {
		r.Outcomes[i].Log = b.adoptLog(r.Logs, o.Kind+"-"+o.Name, o.Log)
	}
	for i, s := range r.Services {
		r.Services[i].Log = b.adoptLog(r.Logs, "service-"+s.Name, s.Log)
	}
	r.Tests = b.adoptAttachments(path.Join("attachments", path.Base(r.Logs)), r.Tests)
	to := path.Join("artifacts", path.Base(r.Logs))
	var errs []error
	if r.Artifacts != "" {
		errs, r.Artifacts = append(errs, b.adoptFolder(r.Artifacts, to)), to
	}
	r.Shares = slices.Clone(r.Shares)
	for i, share := range r.Shares {
		r.Shares[i].Logs = r.Logs
		if share.Artifacts != "" {
			r.Artifacts, r.Shares[i].Artifacts = to, path.Join(to, fmt.Sprint("share-", i+1))
			errs = append(errs, b.adoptFolder(share.Artifacts, r.Shares[i].Artifacts))
		}
	}
	return r, errors.Join(errs...)
}

func (b *bundle) adoptFolder(from, to string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() { // A link could lead anywhere.
			b.add(path.Join(to, name), filepath.Join(from, name))
		}
		return err
	})
}

func (b *bundle) adoptAttachments(folder string, tests []event.Test) []event.Test {
	if !slices.ContainsFunc(tests, func(test event.Test) bool { return len(test.Attachments) > 0 }) {
		return tests
	}
	tests = slices.Clone(tests)
	for i, test := range tests {
		tests[i].Attachments = each(test.Attachments, func(source string) string {
			extension := filepath.Ext(source)
			name := b.claim(folder, strings.TrimSuffix(filepath.Base(source), extension), extension)
			b.add(name, source)
			return name
		})
	}
	return tests
}

func (b *bundle) adoptLog(folder, name, source string) string {
	if _, err := os.Stat(source); err != nil {
		return ""
	}
	name = b.claim(folder, name, ".log")
	b.add(name, source)
	return name
}

func (b *bundle) add(name, source string) {
	b.sources[name] = source
	b.copies = append(b.copies, owned.File{Name: name, Write: func(w io.Writer) error {
		file, err := os.Open(source)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(w, file)
		return err
	}})
}

// claim makes of any name a file name that is new, also where case does not count.
func (b *bundle) claim(folder, name, extension string) string {
	words := strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' })
	stem := fmt.Sprintf("%.60s", strings.Join(words, "-"))
	if !filepath.IsLocal(stem) { // Empty, or a device on Windows.
		stem += "_"
	}
	claimed := path.Join(folder, stem+extension)
	for n := 2; b.taken[strings.ToLower(claimed)]; n++ {
		claimed = path.Join(folder, fmt.Sprint(stem, "-", n, extension))
	}
	b.taken[strings.ToLower(claimed)] = true
	return claimed
}
