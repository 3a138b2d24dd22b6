// Package shards notes in a shard's report what it was a part of, and joins such reports.
package shards

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"

	"github.com/cuebox/cuebox/cmd/internal/report"
	"github.com/cuebox/cuebox/cmd/internal/report/owned"
	"github.com/cuebox/cuebox/engine/event"
)

const (
	manifestName = "shard.json"
	format       = 1
)

// Manifest is what a shard's report holds beside its results.
type Manifest struct {
	Format int `json:"format"`
	// Index counts from 1.
	Index int `json:"index"`
	Count int `json:"count"`
	// All names the runs of every shard.
	All []Name `json:"all"`
	// Inputs maps each of their folders to the digest of its files.
	Inputs map[string]string `json:"inputs"`
	// Runs holds this shard's, in the order of its results.
	Runs []Run `json:"runs"`
}

// Name is a run as the command line gives it.
type Name struct {
	Dir     string `json:"dir"`
	Profile string `json:"profile"`
}

// Run is a shard's part in one run.
type Run struct {
	Name  Name    `json:"name"`
	Files []Files `json:"files,omitempty"`
}

// Files is an [event.StepFiles].
type Files struct {
	Step string   `json:"step"`
	All  []string `json:"all"`
	Ran  []string `json:"ran"`
}

// File returns the manifest as a file of the report of these results.
func (m Manifest) File(results []event.Result) owned.File {
	return owned.File{Name: manifestName, Write: func(w io.Writer) error {
		m.Format = format
		for i, result := range results {
			for _, files := range result.Files {
				m.Runs[i].Files = append(m.Runs[i].Files, Files(files))
			}
		}
		return json.NewEncoder(w).Encode(m)
	}}
}

// shard is a report that has been read.
type shard struct {
	dir      string
	manifest Manifest
	results  []event.Result
}

func read(dir string) (shard, error) {
	s := shard{dir: dir}
	var err error
	if s.results, err = report.ReadDir(dir); err != nil {
		return s, err
	}
	m := &s.manifest
	if err := report.ReadJSON(filepath.Join(dir, manifestName), format, m); err != nil {
		if len(s.results) == 1 && s.results[0].Profile == "" && len(s.results[0].Failures) > 0 {
			return s, fmt.Errorf("the shard in %s never started: %s", dir, s.results[0].Failures[0].Message)
		}
		return s, err
	}
	if m.Index < 1 || m.Index > m.Count || len(m.Runs) != len(s.results) {
		return s, fmt.Errorf("%s does not match the result.json beside it", filepath.Join(dir, manifestName))
	}
	for i, run := range m.Runs {
		for _, files := range run.Files {
			s.results[i].Files = append(s.results[i].Files, event.StepFiles(files))
		}
	}
	return s, nil
}
