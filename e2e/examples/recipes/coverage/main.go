// Greeter returns from main on SIGTERM, which is when Go writes its coverage.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os/signal"
	"syscall"
)

func main() {
	stopped, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer cancel()
	http.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	go func() { log.Fatal(http.ListenAndServe(":8000", nil)) }()
	<-stopped.Done()
}
