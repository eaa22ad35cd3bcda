package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p"
	dht "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/relay"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
	"github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
)

// runDHT runs the servers of one DHT. They know no bootstrap peer but each other. Commands on
// standard input:
//
//	kill           ends every third server, but not the first
//	silence        opens half of their ports again, to take connections and say nothing
//	providers CID  lists each server's providers of it
//	find PEER_ID   asks the DHT for a peer's addresses
func runDHT(arguments []string) error {
	flags := flag.NewFlagSet("dht", flag.ExitOnError)
	count := flags.Int("count", 30, "the number of servers")
	public := flags.Bool("public", false, "speak the public protocol on 11.N.0.1, in a namespace")
	relays := flags.Bool("relays", false, "every third server is a stock relay")
	if err := flags.Parse(arguments); err != nil {
		return err
	}
	if *public && !isIsolated() {
		return errors.New("-public needs a network namespace with no way out")
	}

	ctx := context.Background()
	var servers []*dht.IpfsDHT
	var addresses []string
	for number := range *count {
		server, err := startDHTServer(ctx, number, *public)
		if err != nil {
			return err
		}
		if *relays && number%3 == 0 {
			if _, err := relay.New(server.Host()); err != nil {
				return err
			}
		}
		for _, other := range servers {
			if err := server.Host().Connect(ctx, *host.InfoFromHost(other.Host())); err != nil {
				return err
			}
		}
		servers = append(servers, server)
		addresses = append(addresses, fmt.Sprintf("%s/p2p/%s", server.Host().Addrs()[0], server.PeerID()))
	}
	for _, server := range servers {
		for server.RoutingTable().Size() < min(*count-1, 20) {
			time.Sleep(10 * time.Millisecond)
		}
	}
	emit(object{"event": "ready", "addresses": addresses})

	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		command, argument, _ := strings.Cut(lines.Text(), " ")
		found, err := runDHTCommand(ctx, servers, command, argument)
		if err != nil {
			return err
		}
		emit(object{"event": command, "found": found})
	}
	return nil
}

func startDHTServer(ctx context.Context, number int, public bool) (*dht.IpfsDHT, error) {
	listen := "/ip4/127.0.0.1/tcp/0"
	options := []dht.Option{dht.Mode(dht.ModeServer), dht.BootstrapPeers(), dht.DisableAutoRefresh()}
	if public {
		listen = fmt.Sprintf("/ip4/11.%d.0.1/tcp/4001", number+1)
		options = append(options, dht.QueryFilter(dht.PublicQueryFilter))
	} else {
		options = append(options, dht.ProtocolExtension("/lan"))
	}
	node, err := libp2p.New(
		libp2p.ListenAddrStrings(listen),
		libp2p.Transport(tcp.NewTCPTransport),
		// All connections to a server come from its own address, of which it would take only a few.
		libp2p.ResourceManager(&network.NullResourceManager{}),
		libp2p.DisableRelay(),
		libp2p.DisableMetrics(),
	)
	if err != nil {
		return nil, err
	}
	return dht.New(ctx, node, options...)
}

// The addresses of dead servers, and listeners on them, which must not be collected.
var (
	deadAddresses []multiaddr.Multiaddr
	silentPorts   []manet.Listener
)

func runDHTCommand(ctx context.Context, servers []*dht.IpfsDHT, command, argument string) ([]peer.AddrInfo, error) {
	found := []peer.AddrInfo{}
	switch command {
	case "kill":
		for number := 1; number < len(servers); number += 3 {
			deadAddresses = append(deadAddresses, servers[number].Host().Addrs()[0])
			if err := servers[number].Host().Close(); err != nil {
				return nil, err
			}
		}
	case "silence":
		for _, address := range deadAddresses[:len(deadAddresses)/2] {
			port, err := manet.Listen(address)
			if err != nil {
				return nil, err
			}
			silentPorts = append(silentPorts, port)
		}
	case "providers":
		root, err := cid.Parse(argument)
		if err != nil {
			return nil, err
		}
		// The servers' own stores, to count the copies.
		for _, server := range servers {
			providers, _ := server.ProviderStore().GetProviders(ctx, root.Hash())
			found = append(found, providers...)
		}
	case "find":
		id, err := peer.Decode(argument)
		if err != nil {
			return nil, err
		}
		if info, err := servers[0].FindPeer(ctx, id); err == nil {
			found = append(found, info)
		}
	default:
		return nil, fmt.Errorf("unknown command %q", command)
	}
	return found, nil
}
