package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/ipfs/go-graphsync"
	"github.com/ipld/go-ipld-prime"
	"github.com/ipld/go-ipld-prime/codec/dagjson"
	"github.com/ipld/go-ipld-prime/datamodel"
	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	"github.com/libp2p/go-libp2p/p2p/security/noise"
	libp2ptls "github.com/libp2p/go-libp2p/p2p/security/tls"
	libp2pquic "github.com/libp2p/go-libp2p/p2p/transport/quic"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
)

// The extension with which tests watch updates go both ways.
const noteExtension = "test/note"

type hostFlags struct {
	security string
	keyType  string
	listen   string
	punch    bool
}

func (f *hostFlags) register(flags *flag.FlagSet) {
	flags.StringVar(&f.security, "security", "tls", "tls or noise")
	flags.StringVar(&f.keyType, "key", "ed25519", "ed25519, rsa, secp256k1 or ecdsa")
	flags.StringVar(&f.listen, "listen", "/ip4/127.0.0.1/tcp/0", "a loopback address, for TCP or QUIC")
	flags.BoolVar(&f.punch, "punch", false, "use circuits, and punch holes")
}

func (f *hostFlags) start() (host.Host, error) {
	keyTypes := map[string]int{
		"ed25519": crypto.Ed25519, "rsa": crypto.RSA, "secp256k1": crypto.Secp256k1, "ecdsa": crypto.ECDSA,
	}
	securities := map[string]libp2p.Option{
		"tls":   libp2p.Security(libp2ptls.ID, libp2ptls.New),
		"noise": libp2p.Security(noise.ID, noise.New),
	}
	keyType, known := keyTypes[f.keyType]
	if !known || securities[f.security] == nil {
		return nil, fmt.Errorf("unknown key type %q or security %q", f.keyType, f.security)
	}
	if err := requireLoopback(f.listen); err != nil {
		return nil, err
	}
	key, _, err := crypto.GenerateKeyPair(keyType, 2048)
	if err != nil {
		return nil, err
	}
	relays := libp2p.DisableRelay()
	if f.punch {
		relays = libp2p.EnableHolePunching()
	}
	return libp2p.New(
		libp2p.Identity(key),
		libp2p.ListenAddrStrings(f.listen),
		libp2p.Transport(tcp.NewTCPTransport),
		libp2p.Transport(libp2pquic.NewTransport),
		libp2p.Muxer(yamux.ID, yamux.DefaultTransport),
		securities[f.security],
		relays,
		libp2p.DisableMetrics(),
	)
}

// isIsolated is true in the tests' own network namespaces, which have no way out.
func isIsolated() bool {
	return os.Getenv("DAGFERRY_ISOLATED") != ""
}

func requireLoopback(address string) error {
	if isIsolated() || strings.HasPrefix(address, "/ip4/127.") || strings.HasPrefix(address, "/ip6/::1/") {
		return nil
	}
	return fmt.Errorf("%s is not a loopback address", address)
}

// unpause tries again for a while: go-graphsync tells the peer of a pause before it has filed the
// request as paused, and refuses to resume it in between.
func unpause(ctx context.Context, exchange graphsync.GraphExchange, id graphsync.RequestID) error {
	err := exchange.Unpause(ctx, id)
	for attempts := 0; err != nil && attempts < 1000; attempts++ {
		time.Sleep(5 * time.Millisecond)
		err = exchange.Unpause(ctx, id)
	}
	return err
}

func parseJSON(text string) (datamodel.Node, error) {
	return ipld.Decode([]byte(text), dagjson.Decode)
}

func asText(node datamodel.Node) string {
	text, err := node.AsString()
	if err != nil {
		return err.Error()
	}
	return text
}
