package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/security/noise"
	manet "github.com/multiformats/go-multiaddr/net"
	"github.com/multiformats/go-multistream"
)

const graphsyncProtocol = "/ipfs/graphsync/2.0.0"

// Stands for a request's ID in the bytes that a mock is given.
var idPlaceholder = []byte("<the request id>")

type mock struct {
	node     host.Host
	content  []byte
	protocol string
	drip     time.Duration
	once     bool
	serial   atomic.Uint64
	written  atomic.Uint64
}

// runMock writes a file's bytes to one peer on loopback, again and again until standard input
// closes. Without an address it listens, and answers each GraphSync request, or each message of
// another protocol, with them.
func runMock(arguments []string) error {
	flags := flag.NewFlagSet("mock", flag.ExitOnError)
	var hostOptions hostFlags
	hostOptions.register(flags)
	var m mock
	flags.StringVar(&m.protocol, "protocol", graphsyncProtocol, "of the streams; yamux for bare frames")
	flags.DurationVar(&m.drip, "drip", 0, "the pause after each byte")
	flags.BoolVar(&m.once, "once", false, "write the bytes once on a stream, and leave it open")
	streams := flags.Int("streams", 1, "how many to write on at once")
	reads := flags.Bool("reads", true, "take what the peer sends")
	if err := flags.Parse(arguments); err != nil {
		return err
	}
	var err error
	if m.content, err = os.ReadFile(flags.Arg(0)); err != nil {
		return err
	}
	if m.node, err = hostOptions.start(); err != nil {
		return err
	}
	if flags.NArg() == 1 {
		m.node.SetStreamHandler(protocol.ID(m.protocol), m.answer)
	} else if err := m.call(flags.Arg(1), *streams, *reads); err != nil {
		return err
	}
	emit(object{"event": "ready", "addresses": []string{fmt.Sprintf("%s/p2p/%s", m.node.Addrs()[0], m.node.ID())}})
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		emit(object{"event": "written", "bytes": m.written.Load()})
	}
	return nil
}

func (m *mock) call(address string, streams int, reads bool) error {
	if err := requireLoopback(address); err != nil {
		return err
	}
	target, err := peer.AddrInfoFromString(address)
	if err != nil {
		return err
	}
	m.node.SetStreamHandler(graphsyncProtocol, func(stream network.Stream) {
		if reads {
			_, _ = io.Copy(io.Discard, stream)
		}
	})
	for range streams {
		go func() {
			for ; ; time.Sleep(20 * time.Millisecond) {
				if stream, err := m.open(*target); err == nil {
					m.keepWriting(stream, reads)
				}
			}
		}()
	}
	return nil
}

func (m *mock) open(target peer.AddrInfo) (io.ReadWriteCloser, error) {
	ctx := context.Background()
	if m.protocol == "yamux" {
		return m.openBare(ctx, target)
	}
	if err := m.node.Connect(ctx, target); err != nil {
		return nil, err
	}
	return m.node.NewStream(ctx, target.ID, protocol.ID(m.protocol))
}

func (m *mock) openBare(ctx context.Context, target peer.AddrInfo) (io.ReadWriteCloser, error) {
	security, err := noise.New(noise.ID, m.node.Peerstore().PrivKey(m.node.ID()), nil)
	if err != nil {
		return nil, err
	}
	plain, err := manet.Dial(target.Addrs[0])
	if err != nil {
		return nil, err
	}
	if err := multistream.SelectProtoOrFail(noise.ID, plain); err != nil {
		return nil, err
	}
	secured, err := security.SecureOutbound(ctx, plain, target.ID)
	if err != nil {
		return nil, err
	}
	return secured, multistream.SelectProtoOrFail("/yamux/1.0.0", secured)
}

// Returns when the peer has had enough.
func (m *mock) keepWriting(stream io.ReadWriteCloser, reads bool) {
	defer stream.Close()
	var reading sync.WaitGroup
	if reads || m.once {
		reading.Go(func() { _, _ = io.Copy(io.Discard, stream) })
	}
	for m.write(stream, m.withNewIDs()) == nil && !m.once {
	}
	reading.Wait()
}

func (m *mock) withNewIDs() []byte {
	var out []byte
	for at, part := range bytes.Split(m.content, idPlaceholder) {
		if at > 0 {
			out = binary.BigEndian.AppendUint64(append(out, "request "...), m.serial.Add(1))
		}
		out = append(out, part...)
	}
	return out
}

func (m *mock) write(stream io.Writer, content []byte) error {
	for len(content) > 0 {
		size := min(len(content), 16<<10)
		if m.drip > 0 {
			size = 1
		}
		if _, err := stream.Write(content[:size]); err != nil {
			return err
		}
		m.written.Add(uint64(size))
		content = content[size:]
		time.Sleep(m.drip)
	}
	return nil
}

func (m *mock) answer(requests network.Stream) {
	for reader := bufio.NewReader(requests); ; {
		size, err := binary.ReadUvarint(reader)
		frame := make([]byte, size)
		if _, short := io.ReadFull(reader, frame); err != nil || short != nil {
			return
		}
		content := m.content
		if m.protocol == graphsyncProtocol {
			_, afterKey, found := bytes.Cut(frame, []byte("\x62id\x50"))
			if !found || !bytes.Contains(frame, []byte("\x64root")) {
				continue
			}
			content = bytes.ReplaceAll(content, idPlaceholder, afterKey[:len(idPlaceholder)])
		}
		go func() {
			stream, err := m.node.NewStream(context.Background(), requests.Conn().RemotePeer(), protocol.ID(m.protocol))
			for err == nil && m.write(stream, content) == nil && !m.once {
			}
		}()
	}
}
