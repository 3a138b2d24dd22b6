package pages

import (
	"net/http"
	"os"
	"testing"
)

func TestAMissingPageIsNotFound(t *testing.T) {
	response, err := http.Get("http://" + os.Getenv("CUEBOX_ADDR_WEB_80") + "/missing")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusNotFound {
		t.Errorf("got %s", response.Status)
	}
}
