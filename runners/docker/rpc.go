package docker

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
)

// rpc is one gRPC call that BuildKit makes over a session.
type rpc struct {
	request *http.Request
	answer  http.ResponseWriter
}

// rpcHandler ends a call with the status that the error of its method stands for.
type rpcHandler func(rpc) error

func (handle rpcHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/grpc")
	status, err := "0", handle(rpc{r, w})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		status = "5"
	case errors.Is(err, errors.ErrUnsupported):
		status = "12"
	case err != nil:
		status = "2"
		w.Header().Set(http.TrailerPrefix+"Grpc-Message", url.PathEscape(err.Error()))
	}
	_ = http.NewResponseController(w).Flush() // Trailers come only after headers.
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", status)
}

func (c rpc) receive() (protoMessage, error) {
	const limit = 1 << 20
	var header [5]byte // A flag for compression, and the length.
	if _, err := io.ReadFull(c.request.Body, header[:]); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(c.request.Body, min(int64(binary.BigEndian.Uint32(header[1:])), limit)))
}

// send leaves it to BuildKit to report a connection that has broken.
func (c rpc) send(message protoMessage) {
	_, _ = c.answer.Write(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...))
	_ = http.NewResponseController(c.answer).Flush()
}
