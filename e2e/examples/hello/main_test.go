package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"
	"time"
)

func TestCountsVisits(t *testing.T) {
	// A name of its own lets the test run again in a sandbox that was kept.
	name := fmt.Sprint("guest", time.Now().UnixNano())
	for visit := 1; visit <= 2; visit++ {
		want := fmt.Sprintf("Hello, %s! This is visit %d.", name, visit)
		if status, got := get(t, "/hello/"+name); status != http.StatusOK || got != want {
			t.Errorf("got %d %q, want 200 %q", status, got, want)
		}
	}
}

func TestNeedsAName(t *testing.T) {
	if status, _ := get(t, "/hello/"); status != http.StatusNotFound {
		t.Errorf("got %d, want 404", status)
	}
}

func get(t *testing.T, path string) (status int, body string) {
	t.Helper()
	addr := os.Getenv("CUEBOX_ADDR_WEB")
	if addr == "" {
		t.Fatal("CUEBOX_ADDR_WEB is not set: run these tests with `cuebox run`")
	}
	response, err := http.Get("http://" + addr + path)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(text)
}
