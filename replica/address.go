package replica

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// parseAddress reads an [Options.Address]. Its error is the rest of a sentence about that, and
// does not repeat one that may hold a password.
func parseAddress(address string) (*url.URL, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	parsed, err := url.Parse(address)
	switch {
	case err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https"):
		return nil, errors.New("must be host:port, or an http or https URL")
	case parsed.User != nil || parsed.RawQuery != "":
		return nil, errors.New("must have no user, password or query, since it is stored in the bucket")
	}
	if ip, _ := netip.ParseAddr(parsed.Hostname()); parsed.Hostname() == "" || ip.IsUnspecified() {
		return nil, fmt.Errorf("is %q, which names no host: give one that the other hosts can reach", parsed.Host)
	}
	if isNumber(parsed.Hostname()) || !hasUsablePort(parsed) { // A number alone is a port that lacks its host.
		return nil, fmt.Errorf("is %q, and must be a host and a port, such as 10.0.0.5:8080", parsed.Host)
	}
	return parsed, nil
}

func isNumber(text string) bool {
	_, err := strconv.Atoi(text)
	return err == nil
}

// hasUsablePort allows an address to leave its port out. A colon with nothing after it is what an
// unset variable leaves, and a listener that asks for port 0 gets another.
func hasUsablePort(address *url.URL) bool {
	if address.Port() == "" {
		return !strings.HasSuffix(address.Host, ":")
	}
	port, err := strconv.ParseUint(address.Port(), 10, 16)
	return err == nil && port != 0
}
