package stack

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/cuebox/cuebox/engine/plan"
	"github.com/cuebox/cuebox/runners"
)

// Transfer is a local file and its place in a container.
type Transfer struct {
	Source, Target string
}

// Sync makes files in a container equal to local ones. Those that are gone here are removed there.
func (s *Stack) Sync(ctx context.Context, container string, transfers []Transfer) error {
	instance, err := s.sandbox.Attach(container)
	if err != nil {
		return err
	}
	var present []Transfer
	removal := []string{"rm", "-rf", "--"}
	for _, transfer := range transfers {
		if _, err := os.Lstat(transfer.Source); errors.Is(err, fs.ErrNotExist) {
			removal = append(removal, transfer.Target)
		} else {
			present = append(present, transfer)
		}
	}
	if len(present) < len(transfers) {
		if exit, err := instance.Exec(ctx, runners.Exec{Args: removal, User: "0"}); err != nil {
			return err
		} else if exit != 0 {
			return fmt.Errorf("rm exited with status %d", exit)
		}
	}
	if len(present) == 0 {
		return nil
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(packTransfers(writer, present)) }()
	return instance.Unpack(ctx, reader)
}

func packTransfers(w io.Writer, transfers []Transfer) error {
	archive := tar.NewWriter(w)
	for _, transfer := range transfers {
		if err := packTransfer(archive, transfer); err != nil {
			return err
		}
	}
	return archive.Close()
}

func packTransfer(archive *tar.Writer, transfer Transfer) error {
	info, err := os.Lstat(transfer.Source)
	if err != nil {
		return err
	}
	link, _ := os.Readlink(transfer.Source) // empty unless it is one
	header, err := tar.FileInfoHeader(info, link)
	if err != nil {
		return err
	}
	header.Name, header.Uid, header.Gid, header.Uname, header.Gname = strings.TrimPrefix(transfer.Target, "/"), 0, 0, "", ""
	if err := archive.WriteHeader(header); err != nil || !info.Mode().IsRegular() {
		return err
	}
	file, err := os.Open(transfer.Source)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.CopyN(archive, file, header.Size)
	return err
}

func packFiles(files []plan.File) ([]byte, error) {
	if len(files) == 0 {
		return nil, nil
	}
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, file := range files {
		err := archive.WriteHeader(&tar.Header{
			Name: strings.TrimPrefix(file.Target, "/"), Size: int64(len(file.Content)),
			Mode: int64(file.Mode), Uid: file.UID, Gid: file.GID, ModTime: time.Now(),
		})
		if err != nil {
			return nil, err
		}
		if _, err := archive.Write([]byte(file.Content)); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return packed.Bytes(), err
}
