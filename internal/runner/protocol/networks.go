package protocol

import (
	"net/netip"
	"slices"
)

// Network is a range of addresses, and perhaps one port of theirs.
type Network struct {
	Range netip.Prefix `json:"range"`
	// Port is zero for all.
	Port uint16 `json:"port,omitempty"`
}

// ParseNetwork reads a range such as 10.0.0.0/8, an address, or an address with a port.
func ParseNetwork(text string) (Network, error) {
	if one, err := netip.ParseAddrPort(text); err == nil {
		return Network{Range: netip.PrefixFrom(one.Addr(), one.Addr().BitLen()), Port: one.Port()}, nil
	}
	if address, err := netip.ParseAddr(text); err == nil {
		return Network{Range: netip.PrefixFrom(address, address.BitLen())}, nil
	}
	prefix, err := netip.ParsePrefix(text)
	return Network{Range: prefix}, err
}

// Networks is a set of addresses and ports.
type Networks []Network

// Contains reports whether any of the networks holds target.
func (n Networks) Contains(target netip.AddrPort) bool {
	return slices.ContainsFunc(n, func(network Network) bool {
		return network.Range.Contains(target.Addr()) && (network.Port == 0 || network.Port == target.Port())
	})
}
