// Command lassie fetches a whole DAG through Lassie's GraphSync client, with the proposal that Lassie
// makes, and prints one JSON object. Only that client is used, so it dials nothing but the loopback
// address that it is given. It is a module of its own, because Lassie needs older libraries.
//
//	lassie ADDRESS ROOT
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	datatransfer "github.com/filecoin-project/go-data-transfer/v2"
	retrievaltypes "github.com/filecoin-project/go-retrieval-types"
	"github.com/filecoin-project/go-state-types/big"
	"github.com/filecoin-project/lassie/pkg/net/client"
	"github.com/ipfs/go-cid"
	"github.com/ipfs/go-datastore"
	datastoresync "github.com/ipfs/go-datastore/sync"
	cidlink "github.com/ipld/go-ipld-prime/linking/cid"
	"github.com/ipld/go-ipld-prime/storage/memstore"
	selectorparse "github.com/ipld/go-ipld-prime/traversal/selector/parse"
	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
)

const fetchTimeout = 4 * time.Minute

type report struct {
	Blocks   int      `json:"blocks"`
	Statuses []string `json:"statuses"`
	Error    string   `json:"error"`
}

func main() {
	if len(os.Args) != 3 || !strings.HasPrefix(os.Args[1], "/ip4/127.") {
		fmt.Fprintln(os.Stderr, "usage: lassie LOOPBACK_ADDRESS ROOT")
		os.Exit(2)
	}
	if err := retrieve(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "lassie:", err)
		os.Exit(1)
	}
}

func retrieve(address, rootText string) error {
	selector := selectorparse.CommonSelector_ExploreAllRecursively
	remote, addressErr := peer.AddrInfoFromString(address)
	root, rootErr := cid.Decode(rootText)
	params, paramsErr := retrievaltypes.NewParamsV1(big.Zero(), 0, 0, selector, nil, big.Zero())
	node, hostErr := libp2p.New(
		libp2p.NoListenAddrs, libp2p.Transport(tcp.NewTCPTransport), libp2p.DisableRelay(), libp2p.DisableMetrics())
	if err := errors.Join(addressErr, rootErr, paramsErr, hostErr); err != nil {
		return err
	}
	defer node.Close()

	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	retriever, err := client.NewClient(ctx, datastoresync.MutexWrap(datastore.NewMapDatastore()), node)
	if err != nil {
		return err
	}
	if err := errors.Join(retriever.AwaitReady(), retriever.Connect(ctx, *remote)); err != nil {
		return err
	}

	var lock sync.Mutex
	var result report
	watch := func(event datatransfer.Event, state datatransfer.ChannelState) {
		if event.Code != datatransfer.NewVoucherResult {
			return
		}
		if response, err := retrievaltypes.DealResponseFromNode(state.LastVoucherResult().Voucher); err == nil {
			lock.Lock()
			defer lock.Unlock()
			result.Statuses = append(result.Statuses, response.Status.String())
		}
	}
	store := &memstore.Store{}
	links := cidlink.DefaultLinkSystem()
	links.SetReadStorage(store)
	links.SetWriteStorage(store)
	proposal := &retrievaltypes.DealProposal{PayloadCID: root, ID: 7, Params: params}
	_, err = retriever.RetrieveFromPeer(ctx, links, remote.ID, proposal, selector, 0, watch, nil)

	lock.Lock()
	defer lock.Unlock()
	result.Blocks = len(store.Bag)
	if err != nil {
		result.Error = err.Error()
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}
