package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/relay"
	"github.com/libp2p/go-libp2p/p2p/protocol/holepunch"
)

// runRelay is go-libp2p's relay, until standard input closes.
func runRelay(arguments []string) error {
	flags := flag.NewFlagSet("relay", flag.ExitOnError)
	listen := flags.String("listen", "/ip4/127.0.0.1", "a loopback IP address, for TCP and QUIC")
	unlimited := flags.Bool("unlimited", false, "lift the stock limits of a circuit")
	if err := errors.Join(flags.Parse(arguments), requireLoopback(*listen+"/")); err != nil {
		return err
	}
	node, err := libp2p.New(
		libp2p.ListenAddrStrings(*listen+"/tcp/0", *listen+"/udp/0/quic-v1"),
		libp2p.DisableRelay(),
		libp2p.DisableMetrics(),
	)
	if err != nil {
		return err
	}
	defer node.Close()
	var options []relay.Option
	if *unlimited {
		options = append(options, relay.WithInfiniteLimits())
	}
	if _, err := relay.New(node, options...); err != nil {
		return err
	}
	var addresses []string
	for _, address := range node.Addrs() {
		addresses = append(addresses, fmt.Sprintf("%s/p2p/%s", address, node.ID()))
	}
	emit(object{"event": "ready", "addresses": addresses})
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// addressOf gives the node's first address, or one through a relay at which it makes a reservation.
func addressOf(ctx context.Context, node host.Host, relayAddress string) (string, error) {
	if relayAddress == "" {
		return fmt.Sprintf("%s/p2p/%s", node.Addrs()[0], node.ID()), nil
	}
	info, err := peer.AddrInfoFromString(relayAddress)
	if err := errors.Join(err, requireLoopback(relayAddress)); err != nil {
		return "", err
	}
	_, err = client.Reserve(ctx, node, *info)
	// Go leads a punch only on circuits that come after it has learnt its outer address.
	for err == nil && isIsolated() && !slices.Contains(node.Mux().Protocols(), holepunch.Protocol) {
		time.Sleep(10 * time.Millisecond)
	}
	return fmt.Sprintf("%s/p2p-circuit/p2p/%s", relayAddress, node.ID()), err
}
