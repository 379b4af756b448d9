package provision

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/minion-appliance/minion/engine/internal/config"
)

// A plan is an enrolment whose orchestrator has been looked up.
type plan struct {
	config.Enrolment
	name      string // empty if the URL has an address
	addresses []netip.Addr
	port      uint16
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

func newPlan(e config.Enrolment, lookUp func(host string) ([]netip.Addr, error)) (*plan, error) {
	u, err := url.Parse(e.URL)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), "443"), 10, 16)
	if err != nil || port == 0 {
		return nil, fmt.Errorf("%s has no usable port; correct the address", e.URL)
	}
	p := &plan{Enrolment: e, port: uint16(port)}
	if address, err := netip.ParseAddr(u.Hostname()); err == nil && address.Zone() == "" {
		p.addresses = []netip.Addr{address}
	} else if p.name = u.Hostname(); !hostName.MatchString(p.name) {
		return nil, fmt.Errorf("%q is no host name or address; correct the orchestrator's", p.name)
	} else if p.addresses, err = lookUp(p.name); err != nil {
		return nil, fmt.Errorf("%w; check this machine's network, or use the orchestrator's address", err)
	}
	for i, address := range p.addresses {
		p.addresses[i] = address.Unmap().WithZone("")
	}
	return p, nil
}

// rules replace an earlier table in one step. Besides the orchestrator they let
// through only what keeps the machine's own address: DHCP, whose source port
// needs a privilege, and IPv6's neighbour discovery.
const rules = `table inet minion
delete table inet minion
table inet minion {
	chain input {
		type filter hook input priority filter; policy drop;
		iif lo accept
		ct state established,related accept
		udp sport 67 udp dport 68 accept
		udp sport 547 udp dport 546 accept
		icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-advert, mld-listener-query } accept
	}
	chain forward {
		type filter hook forward priority filter; policy drop;
	}
	chain output {
		type filter hook output priority filter; policy drop;
		oif lo accept
		udp sport 68 udp dport 67 accept
		udp sport 546 udp dport 547 accept
		icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-solicit, mld2-listener-report } accept
%s		reject with icmpx admin-prohibited
	}
}
`

func (p *plan) ruleset() string {
	var allowed strings.Builder
	for _, address := range p.addresses {
		family := "ip6"
		if address.Is4() {
			family = "ip"
		}
		fmt.Fprintf(&allowed, "\t\t%s daddr %s tcp dport %d accept\n", family, address, p.port)
	}
	return fmt.Sprintf(rules, &allowed)
}

// hosts stands in for DNS, which the firewall shuts too: a query can carry data out.
func (p *plan) hosts() string {
	hosts := []byte("127.0.0.1 localhost\n")
	if p.name != "" {
		for _, address := range p.addresses {
			hosts = fmt.Appendln(hosts, address, p.name)
		}
	}
	return string(hosts)
}

// environment is in the form of systemd's EnvironmentFile. A URL that has been
// parsed and written out again holds no backslash, space or double quote.
func (p *plan) environment() string {
	var file strings.Builder
	for _, variable := range p.Environment() {
		name, value, _ := strings.Cut(variable, "=")
		fmt.Fprintf(&file, "%s=\"%s\"\n", name, value)
	}
	return file.String()
}
