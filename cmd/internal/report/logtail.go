package report

import (
	"bytes"
	"io"
	"os"
)

// logTail is the cleaned end of a log.
type logTail struct {
	Text string
	// Omitted is how many bytes came before it.
	Omitted int64
}

// readTail reads at most limit bytes. A log that cannot be read is empty: a report is worth having without it.
func readTail(path string, limit int64) logTail {
	file, err := os.Open(path)
	if err != nil {
		return logTail{}
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return logTail{}
	}
	omitted := max(info.Size()-limit, 0)
	data, _ := io.ReadAll(io.NewSectionReader(file, omitted, limit))
	if cut := bytes.IndexByte(data, '\n') + 1; omitted > 0 && cut < len(data)/2 { // Begin with a whole line.
		data, omitted = data[cut:], omitted+int64(cut)
	}
	return logTail{Text: Clean(string(data)), Omitted: omitted}
}

func (t logTail) String() string {
	if t.Omitted == 0 {
		return t.Text
	}
	return "[" + FormatBytes(t.Omitted) + " left out]\n" + t.Text
}
