package provision

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/kdomanski/iso9660"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/internal/expect"
)

const token = "an-invented-token-of-more-than-thirty-two-bytes"

func lookUp(host string) ([]netip.Addr, error) {
	if host != "minion.test" {
		return nil, errors.New("no such host")
	}
	return []netip.Addr{netip.MustParseAddr("::ffff:192.0.2.1"), netip.MustParseAddr("2001:db8::1")}, nil
}

func planFor(url string) (*plan, error) {
	e, err := config.ParseEnrolment("file", config.WorkerFile("vm", url, token, ""))
	if err != nil {
		return nil, err
	}
	return newPlan(*e, lookUp)
}

func TestFirewallOpensOnlyToTheOrchestrator(t *testing.T) {
	for url, want := range map[string][]string{
		"https://minion.test":        {"ip daddr 192.0.2.1 tcp dport 443 accept", "ip6 daddr 2001:db8::1 tcp dport 443 accept"},
		"https://192.0.2.7:8443/":    {"ip daddr 192.0.2.7 tcp dport 8443 accept"},
		"https://[2001:db8::7]:8443": {"ip6 daddr 2001:db8::7 tcp dport 8443 accept"},
	} {
		p, err := planFor(url)
		expect.NoError(t, err)
		expect.Equal(t, url, regexp.MustCompile(`ip6? daddr.*`).FindAllString(p.ruleset(), -1), want)
	}
}

func TestAddressStaysText(t *testing.T) {
	p, err := planFor(`https://minion.test/a "b\$c`)
	expect.NoError(t, err)
	expect.Equal(t, "environment", p.environment(), "MINION_WORKER_URL=\"https://minion.test/a%20%22b%5C$c\"\nMINION_WORKER_PIN=\"\"\n")
	expect.Equal(t, "hosts", p.hosts(), "127.0.0.1 localhost\n192.0.2.1 minion.test\n2001:db8::1 minion.test\n")
	for url, want := range map[string]string{
		`https://a";flush`: "no host name", "https://[fe80::1%25eth0]": "no host name", "https://minion.test:0": "no usable port",
		"https://minion.test:70000": "no usable port", "https://other.test": "no such host", "http://minion.test": "must start with https://",
	} {
		_, err := planFor(url)
		expect.Contains(t, fmt.Sprint(err), want)
	}
}

func TestCredentials(t *testing.T) {
	dir := t.TempDir()
	e, err := fromCredentials(dir)
	expect.Equal(t, "there are none", e == nil && err == nil, true)
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "minion.url"), []byte("\ufeffhttps://minion.test\r\n"), 0o600))
	_, err = fromCredentials(dir)
	expect.Contains(t, fmt.Sprint(err), "token must hold at least 32", "minion.token")
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "minion.token"), []byte(token+"\n"), 0o600))
	e, err = fromCredentials(dir)
	expect.NoError(t, err)
	expect.Equal(t, "the enrolment", *e, config.Enrolment{URL: "https://minion.test", Token: token})
}

func TestDiskHoldsTheFileUnderItsLabel(t *testing.T) {
	file := config.WorkerFile("vm", "https://minion.test", token, "")
	image, err := Disk(file)
	expect.NoError(t, err)
	opened, err := iso9660.OpenImage(bytes.NewReader(image))
	expect.NoError(t, err)
	name, labelErr := opened.Label()
	root, err := opened.RootDir()
	expect.NoError(t, errors.Join(err, labelErr))
	files, err := root.GetChildren()
	expect.NoError(t, err)
	content, err := io.ReadAll(files[0].Reader())
	expect.NoError(t, err)
	expect.Equal(t, "the disk", []string{name, files[0].Name(), string(content)}, []string{"MINION-CFG", "worker.toml", string(file)})

	_, err = config.ParseEnrolment("disk", append(file, "capacity = 2\n"...))
	expect.Contains(t, fmt.Sprint(err), "capacity is not a key")
}
