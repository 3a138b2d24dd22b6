// Hello greets its visitors on $PORT, and counts them by name.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
)

type greeter struct {
	mu     sync.Mutex
	visits map[string]int
}

func (g *greeter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	g.mu.Lock()
	g.visits[name]++
	visit := g.visits[name]
	g.mu.Unlock()

	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintf(w, "Hello, %s! This is visit %d.", name, visit)
}

func main() {
	mux := http.NewServeMux()
	mux.Handle("GET /hello/{name}", &greeter{visits: map[string]int{}})
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") })

	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", os.Getenv("PORT")))
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listening on %s", listener.Addr())
	log.Fatal(http.Serve(listener, mux))
}
