package broker

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
)

func TestTunnelRefusesPrivateAddressesThatAreNotNamed(t *testing.T) {
	for address, want := range map[string]bool{
		"203.0.113.7:443": true, "[2001:db8::1]:443": true, "10.0.0.5:443": true,
		"10.0.0.6:443": false, "10.0.0.5:22": false, "169.254.0.1:80": false, "100.64.0.1:443": false,
		"[::1]:443": false, "[::ffff:192.168.0.1]:443": false, "[fd00::1]:443": false, "0.0.0.0:443": false,
	} {
		expect.Equal(t, address, Tunnel{Hosts: []string{"10.0.0.5:443"}}.mayResolveTo(address), want)
	}

	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	named := strings.Replace(server.URL, "http://127.0.0.1", "localhost", 1)
	refused := make(chan string, 8)
	Tunnel{Hosts: []string{named}, Refused: func(target string) { refused <- target }}.
		ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodConnect, named, nil))
	close(refused)
	expect.Contains(t, <-refused, "the private address")
}
