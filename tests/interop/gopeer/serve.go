package main

import (
	"bufio"
	"context"
	"flag"
	"os"
	"sync/atomic"
	"time"

	"github.com/ipfs/go-graphsync"
	graphsyncimpl "github.com/ipfs/go-graphsync/impl"
	graphsyncnet "github.com/ipfs/go-graphsync/network"
	"github.com/ipld/go-ipld-prime/node/basicnode"
	"github.com/libp2p/go-libp2p/core/peer"
)

// serve answers requests from the given CARs. Each line of standard input is a command for the
// latest request: "resume" or "cancel".
func serve(arguments []string) error {
	flags := flag.NewFlagSet("serve", flag.ExitOnError)
	var hostOptions hostFlags
	hostOptions.register(flags)
	stock := flags.Bool("default-validator", false, "accept only what a stock responder accepts")
	plain := flags.Bool("no-identity", false, "answer identity CIDs as missing")
	pauseAt := flags.Int64("pause-at", 0, "pause the first request at this block")
	relay := flags.String("relay", "", "with -punch: be reachable through this relay")
	if err := flags.Parse(arguments); err != nil {
		return err
	}
	store, err := newMemoryStore(flags.Args())
	if err != nil {
		return err
	}
	store.inlines = !*plain
	node, err := hostOptions.start()
	if err != nil {
		return err
	}
	defer node.Close()

	ctx := context.Background()
	exchange := graphsyncimpl.New(ctx, graphsyncnet.NewFromLibp2pHost(node), store.linkSystem())
	var latest atomic.Value
	exchange.RegisterIncomingRequestHook(
		func(_ peer.ID, request graphsync.RequestData, actions graphsync.IncomingRequestHookActions) {
			latest.Store(request.ID())
			emit(describeRequest(request))
			if !*stock {
				actions.ValidateRequest()
			}
		})
	var paused atomic.Bool
	exchange.RegisterOutgoingBlockHook(
		func(sender peer.ID, request graphsync.RequestData, block graphsync.BlockData, actions graphsync.OutgoingBlockHookActions) {
			if block.Index() == *pauseAt && !paused.Swap(true) {
				actions.PauseResponse()
				go announcePause(exchange, sender, request.ID())
			}
		})
	exchange.RegisterRequestUpdatedHook(answerNote)
	exchange.RegisterRequestorCancelledListener(func(peer.ID, graphsync.RequestData) {
		emit(object{"event": "cancelled"})
	})

	address, err := addressOf(ctx, node, *relay)
	if err != nil {
		return err
	}
	emit(object{"event": "ready", "addresses": []string{address}})
	for commands := bufio.NewScanner(os.Stdin); commands.Scan(); {
		id, _ := latest.Load().(graphsync.RequestID)
		if commands.Text() == "cancel" {
			err = exchange.Cancel(ctx, id)
		} else {
			err = unpause(ctx, exchange, id)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// announcePause waits until the response is filed as paused. go-graphsync loses an update or a
// cancel that comes before that.
func announcePause(exchange graphsync.GraphExchange, requester peer.ID, id graphsync.RequestID) {
	for range 5000 {
		states := exchange.(*graphsyncimpl.GraphSync).PeerState(requester).IncomingState.RequestStates
		if states[id] == graphsync.Paused {
			emit(object{"event": "paused"})
			return
		}
		time.Sleep(time.Millisecond)
	}
}

func describeRequest(request graphsync.RequestData) object {
	line := object{"event": "request", "id": request.ID().String(), "root": request.Root().String()}
	if value, found := request.Extension(graphsync.ExtensionsDoNotSendFirstBlocks); found {
		line["skip"], _ = value.AsInt()
	}
	if value, found := request.Extension(noteExtension); found {
		line["note"] = asText(value)
	}
	return line
}

// answerNote echoes an update's note, and resumes the response if the note asks for that.
func answerNote(_ peer.ID, _, update graphsync.RequestData, actions graphsync.RequestUpdatedHookActions) {
	value, found := update.Extension(noteExtension)
	if !found {
		return
	}
	note := asText(value)
	emit(object{"event": "update", "note": note})
	actions.SendExtensionData(graphsync.ExtensionData{Name: noteExtension, Data: basicnode.NewString("go got " + note)})
	if note == "resume" {
		actions.UnpauseResponse()
	}
}
