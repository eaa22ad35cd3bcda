package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	datatransfer "github.com/filecoin-project/go-data-transfer/v2"
	dtimpl "github.com/filecoin-project/go-data-transfer/v2/impl"
	dtnet "github.com/filecoin-project/go-data-transfer/v2/network"
	dtgraphsync "github.com/filecoin-project/go-data-transfer/v2/transport/graphsync"
	retrievaltypes "github.com/filecoin-project/go-retrieval-types"
	"github.com/ipfs/go-cid"
	"github.com/ipfs/go-datastore"
	datastoresync "github.com/ipfs/go-datastore/sync"
	"github.com/ipfs/go-graphsync"
	graphsyncimpl "github.com/ipfs/go-graphsync/impl"
	graphsyncnet "github.com/ipfs/go-graphsync/network"
	"github.com/ipld/go-ipld-prime"
	"github.com/ipld/go-ipld-prime/codec/dagjson"
	selectorparse "github.com/ipld/go-ipld-prime/traversal/selector/parse"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
)

// A command is one line of standard input, for the latest channel.
type command struct {
	// connect, pull, push, pause, resume, restart, cancel, voucher, validate, release or count.
	Do      string
	Address string
	Root    string
	Voucher json.RawMessage
	Terms   terms
	// For resume and validate: first wait until responses have listed this many blocks.
	After int64
}

type channelNode struct {
	host        host.Host
	manager     datatransfer.Manager
	exchange    *graphsyncimpl.GraphSync
	store       *memoryStore
	voucherType datatransfer.TypeIdentifier
	validator   *validator
	latest      atomic.Value
	listed      atomic.Int64
	release     func()
}

// channel runs go-data-transfer in both roles, and reports its events under their own names.
func channel(arguments []string) error {
	flags := flag.NewFlagSet("channel", flag.ExitOnError)
	var hostOptions hostFlags
	hostOptions.register(flags)
	voucherType := flags.String("voucher-type", "dagferry/transfer/1", "the type that it sends and accepts")
	firstTerms := flags.String("terms", "{}", "how the validator answers, as JSON")
	boost := flags.Bool("boost", false, "accept only the free Filecoin retrieval, and answer as Boost does")
	lose := flags.String("lose", "", "lose the first message of this kind: new or complete")
	holdAt := flags.Int64("hold-at", 0, "hold this read of a block until the command release")
	if err := flags.Parse(arguments); err != nil {
		return err
	}
	store, storeErr := newMemoryStore(flags.Args())
	node, hostErr := hostOptions.start()
	var first terms
	if err := errors.Join(storeErr, hostErr, json.Unmarshal([]byte(*firstTerms), &first)); err != nil {
		return err
	}
	defer node.Close()

	self := &channelNode{host: node, store: store, voucherType: datatransfer.TypeIdentifier(*voucherType)}
	self.release = store.holdAt(*holdAt)
	self.validator = newValidator(first, store)
	if *boost {
		self.voucherType = retrievaltypes.DealProposalType
	}
	ctx := context.Background()
	node.Network().Notify(&network.NotifyBundle{
		DisconnectedF: func(network.Network, network.Conn) { emit(object{"event": "disconnected"}) },
	})
	if err := self.start(ctx, &tamperer{lose: *lose, boost: *boost}); err != nil {
		return err
	}
	emit(object{"event": "ready", "addresses": []string{fmt.Sprintf("%s/p2p/%s", node.Addrs()[0], node.ID())}})
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var next command
		if err := json.Unmarshal(lines.Bytes(), &next); err != nil {
			return err
		}
		if err := self.obey(ctx, next); err != nil {
			return fmt.Errorf("%s: %w", next.Do, err)
		}
	}
	return nil
}

func (n *channelNode) start(ctx context.Context, faults *tamperer) error {
	exchange := graphsyncimpl.New(ctx, graphsyncnet.NewFromLibp2pHost(n.host), n.store.linkSystem())
	exchange.RegisterIncomingResponseHook(
		func(_ peer.ID, response graphsync.ResponseData, _ graphsync.IncomingResponseHookActions) {
			n.listed.Add(response.Metadata().Length())
		})
	manager, err := dtimpl.NewDataTransfer(
		datastoresync.MutexWrap(datastore.NewMapDatastore()),
		faultyNetwork{dtnet.NewFromLibp2pHost(n.host), faults},
		dtgraphsync.NewTransport(n.host.ID(), exchange))
	if err != nil {
		return err
	}
	n.manager, n.exchange = manager, exchange.(*graphsyncimpl.GraphSync)
	manager.SubscribeToEvents(n.report)
	ready := make(chan error, 1)
	manager.OnReady(func(err error) { ready <- err })
	if err := errors.Join(manager.RegisterVoucherType(n.voucherType, n.validator), manager.Start(ctx)); err != nil {
		return err
	}
	return <-ready
}

func (n *channelNode) report(event datatransfer.Event, state datatransfer.ChannelState) {
	name := datatransfer.Events[event.Code]
	if event.Code == datatransfer.Open {
		n.latest.Store(state.ChannelID())
	}
	if strings.HasPrefix(name, "Data") && event.Code != datatransfer.DataLimitExceeded {
		return
	}
	line := object{
		"event": name, "status": datatransfer.Statuses[state.Status()], "message": state.Message(),
		"queued": state.Queued(), "received": state.Received(), "voucher": asJSON(state.LastVoucher()),
	}
	if len(state.VoucherResults()) > 0 {
		line["result"] = asJSON(state.LastVoucherResult())
	}
	emit(line)
}

func asJSON(voucher datatransfer.TypedVoucher) json.RawMessage {
	text, err := ipld.Encode(voucher.Voucher, dagjson.Encode)
	if err != nil {
		return nil
	}
	return text
}

func (n *channelNode) obey(ctx context.Context, next command) error {
	id, _ := n.latest.Load().(datatransfer.ChannelID)
	switch next.Do {
	case "connect":
		_, err := n.connect(ctx, next.Address)
		emit(object{"event": "connected"})
		return err
	case "pull", "push":
		return n.open(ctx, next)
	case "pause":
		return n.manager.PauseDataTransferChannel(ctx, id)
	case "resume":
		n.awaitRest(id, next.After)
		return n.manager.ResumeDataTransferChannel(ctx, id)
	case "restart":
		return n.manager.RestartDataTransferChannel(ctx, id)
	case "cancel":
		return n.manager.CloseDataTransferChannel(ctx, id)
	case "voucher":
		value, err := parseJSON(string(next.Voucher))
		if err != nil {
			return err
		}
		return n.manager.SendVoucher(ctx, id, datatransfer.TypedVoucher{Type: n.voucherType, Voucher: value})
	case "validate":
		n.awaitRest(id, next.After)
		n.validator.terms.Store(&next.Terms)
		return n.manager.UpdateValidationStatus(ctx, id, next.Terms.result())
	case "release":
		n.release()
		return nil
	case "count":
		emit(object{"event": "count", "blocks": n.store.count()})
		return nil
	}
	return errors.New("there is no such command")
}

func (n *channelNode) connect(ctx context.Context, address string) (peer.ID, error) {
	remote, err := peer.AddrInfoFromString(address)
	if err := errors.Join(err, requireLoopback(address)); err != nil {
		return "", err
	}
	return remote.ID, n.host.Connect(ctx, *remote)
}

func (n *channelNode) open(ctx context.Context, next command) error {
	remote, connectErr := n.connect(ctx, next.Address)
	root, rootErr := cid.Decode(next.Root)
	value, valueErr := parseJSON(string(next.Voucher))
	if err := errors.Join(connectErr, rootErr, valueErr); err != nil {
		return err
	}
	open := n.manager.OpenPullDataChannel
	if next.Do == "push" {
		open = n.manager.OpenPushDataChannel
	}
	voucher := datatransfer.TypedVoucher{Type: n.voucherType, Voucher: value}
	id, err := open(ctx, remote, voucher, root, selectorparse.CommonSelector_ExploreAllRecursively)
	n.latest.Store(id)
	return err
}

// awaitRest waits until go-graphsync has filed the channel's request as paused, or has none. It
// refuses a resume that comes sooner, and go-data-transfer does not try again.
func (n *channelNode) awaitRest(id datatransfer.ChannelID, listed int64) {
	isRunning := func(states graphsync.RequestStates) bool {
		return slices.Contains(slices.Collect(maps.Values(states)), graphsync.Running)
	}
	for range 5000 {
		state := n.exchange.PeerState(id.OtherParty(n.host.ID()))
		if n.listed.Load() >= listed && !isRunning(state.IncomingState.RequestStates) && !isRunning(state.OutgoingState.RequestStates) {
			return
		}
		time.Sleep(time.Millisecond)
	}
}
