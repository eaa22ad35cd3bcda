package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/ipfs/go-graphsync"
	graphsyncimpl "github.com/ipfs/go-graphsync/impl"
	graphsyncnet "github.com/ipfs/go-graphsync/network"
	cidlink "github.com/ipld/go-ipld-prime/linking/cid"
	"github.com/ipld/go-ipld-prime/node/basicnode"
	"github.com/libp2p/go-libp2p/core/peer"
)

const fetchTimeout = 10 * time.Minute

type fetchFlags struct {
	hostFlags
	out       string
	leaves    string
	forget    bool
	have      string
	extension string
	value     string
	pauseAt   int64
	serves    bool
}

// What go-graphsync's hooks saw of one fetch.
type tally struct {
	id            atomic.Value
	blocks        atomic.Int64
	wireBlocks    atomic.Int64
	wireBytes     atomic.Int64
	firstNewAfter atomic.Int64
	status        atomic.Int64
}

// fetch makes one request. Each line of standard input is a command for it: "resume", "cancel",
// or a note to send in an update.
func fetch(arguments []string) error {
	flags := flag.NewFlagSet("fetch", flag.ExitOnError)
	var options fetchFlags
	options.register(flags)
	flags.StringVar(&options.out, "out", "", "write the blocks that arrive to this CAR")
	flags.StringVar(&options.leaves, "leaves", "", "or write the raw ones to this file, end to end")
	flags.BoolVar(&options.forget, "forget", false, "keep no block in memory; for a DAG without repeats")
	flags.StringVar(&options.have, "have", "", "start with the blocks of this CAR")
	flags.StringVar(&options.extension, "extension", "", "send this extension...")
	flags.StringVar(&options.value, "value", "null", "...with this DAG-JSON value")
	flags.Int64Var(&options.pauseAt, "pause-at", 0, "pause at this block")
	flags.BoolVar(&options.serves, "serve", false, "also serve, until standard input closes")
	if err := flags.Parse(arguments); err != nil {
		return err
	}
	if flags.NArg() != 3 {
		return errors.New("usage: gopeer fetch [flags] ADDRESS ROOT SELECTOR")
	}
	remote, addressErr := peer.AddrInfoFromString(flags.Arg(0))
	root, rootErr := cid.Decode(flags.Arg(1))
	if err := errors.Join(addressErr, rootErr, requireLoopback(flags.Arg(0))); err != nil {
		return err
	}
	return options.run(*remote, root, flags.Arg(2))
}

func (f *fetchFlags) openStore(root cid.Cid) (*memoryStore, func() error, error) {
	var cars []string
	if f.have != "" {
		cars = []string{f.have}
	}
	store, err := newMemoryStore(cars)
	if err != nil || f.out+f.leaves == "" {
		return store, func() error { return nil }, err
	}
	store.forgets = f.forget
	output, finish, err := createFile(f.out + f.leaves)
	if err != nil {
		return nil, nil, err
	}
	if f.leaves != "" {
		store.onPut = leafWriter(output)
		return store, finish, nil
	}
	store.onPut, err = carWriter(output, root)
	return store, finish, err
}

func (f *fetchFlags) run(remote peer.AddrInfo, root cid.Cid, selectorText string) error {
	selector, selectorErr := parseJSON(selectorText)
	value, valueErr := parseJSON(f.value)
	store, finish, storeErr := f.openStore(root)
	node, hostErr := f.start()
	if err := errors.Join(selectorErr, valueErr, storeErr, hostErr); err != nil {
		return err
	}
	defer node.Close()
	var extensions []graphsync.ExtensionData
	if f.extension != "" {
		extensions = []graphsync.ExtensionData{{Name: graphsync.ExtensionName(f.extension), Data: value}}
	}

	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	exchange := graphsyncimpl.New(ctx, graphsyncnet.NewFromLibp2pHost(node), store.linkSystem())
	seen := f.watch(exchange, time.Now())
	if err := node.Connect(ctx, remote); err != nil {
		return err
	}
	emit(object{"event": "ready", "addresses": []string{fmt.Sprintf("%s/p2p/%s", node.Addrs()[0], node.ID())}})
	inputClosed := make(chan struct{})
	go func() {
		defer close(inputClosed)
		obey(ctx, exchange, seen)
	}()

	progress, failures := exchange.Request(ctx, remote.ID, cidlink.Link{Cid: root}, selector, extensions...)
	for range progress {
	}
	missing, messages := []string{}, []string{}
	for failure := range failures {
		var gap graphsync.RemoteMissingBlockErr
		if errors.As(failure, &gap) {
			missing = append(missing, gap.Link.String())
		} else {
			messages = append(messages, failure.Error())
		}
	}
	if err := finish(); err != nil {
		return err
	}
	emit(object{
		"event": "done", "missing": missing, "errors": messages, "status": seen.status.Load(),
		"blocks": seen.blocks.Load(), "wire_blocks": seen.wireBlocks.Load(), "wire_bytes": seen.wireBytes.Load(),
		"first_new_block_seconds": time.Duration(seen.firstNewAfter.Load()).Seconds(),
	})
	if f.serves {
		<-inputClosed
	}
	return nil
}

func (f *fetchFlags) watch(exchange graphsync.GraphExchange, started time.Time) *tally {
	seen := &tally{}
	exchange.RegisterIncomingRequestHook(
		func(_ peer.ID, _ graphsync.RequestData, actions graphsync.IncomingRequestHookActions) {
			actions.ValidateRequest()
		})
	exchange.RegisterOutgoingRequestHook(
		func(_ peer.ID, request graphsync.RequestData, _ graphsync.OutgoingRequestHookActions) {
			seen.id.Store(request.ID())
		})
	exchange.RegisterIncomingResponseHook(
		func(_ peer.ID, response graphsync.ResponseData, _ graphsync.IncomingResponseHookActions) {
			if value, found := response.Extension(noteExtension); found {
				emit(object{"event": "note", "note": asText(value)})
			}
			previous := seen.status.Swap(int64(response.Status()))
			if response.Status() == graphsync.RequestPaused && previous != int64(graphsync.RequestPaused) {
				emit(object{"event": "paused_by_peer"})
			}
		})
	exchange.RegisterIncomingBlockHook(
		func(_ peer.ID, _ graphsync.ResponseData, block graphsync.BlockData, actions graphsync.IncomingBlockHookActions) {
			if block.BlockSizeOnWire() > 0 {
				seen.firstNewAfter.CompareAndSwap(0, int64(time.Since(started)))
				seen.wireBlocks.Add(1)
				seen.wireBytes.Add(int64(block.BlockSizeOnWire()))
			}
			if seen.blocks.Add(1) == f.pauseAt {
				actions.PauseRequest()
				emit(object{"event": "paused"})
			}
		})
	return seen
}

func obey(ctx context.Context, exchange graphsync.GraphExchange, seen *tally) {
	for commands := bufio.NewScanner(os.Stdin); commands.Scan(); {
		id, _ := seen.id.Load().(graphsync.RequestID)
		var err error
		switch command := commands.Text(); command {
		case "resume":
			err = unpause(ctx, exchange, id)
		case "cancel":
			err = exchange.Cancel(ctx, id)
		default:
			err = exchange.SendUpdate(ctx, id, graphsync.ExtensionData{Name: noteExtension, Data: basicnode.NewString(command)})
		}
		if err != nil {
			emit(object{"event": "command_failed", "error": err.Error()})
		}
	}
}
