package main

import (
	"context"
	"sync/atomic"

	datatransfer "github.com/filecoin-project/go-data-transfer/v2"
	"github.com/filecoin-project/go-data-transfer/v2/message"
	dtnet "github.com/filecoin-project/go-data-transfer/v2/network"
	retrievaltypes "github.com/filecoin-project/go-retrieval-types"
	"github.com/libp2p/go-libp2p/core/peer"
)

// A tamperer loses one message on purpose, or adds the deal's status to Complete as Boost
// does. The types below put it between go-data-transfer and its network.
type tamperer struct {
	lose  string
	lost  atomic.Bool
	boost bool
}

func isComplete(one datatransfer.Message) bool {
	response, isResponse := one.(datatransfer.Response)
	return isResponse && !one.IsRequest() && response.IsComplete()
}

func (t *tamperer) loses(one datatransfer.Message) bool {
	chosen := (t.lose == "complete" && isComplete(one)) || (t.lose == "new" && one.IsNew())
	if !chosen || t.lost.Swap(true) {
		return false
	}
	emit(object{"event": "lost"})
	return true
}

type faultyNetwork struct {
	dtnet.DataTransferNetwork
	faults *tamperer
}

func (n faultyNetwork) SendMessage(ctx context.Context, to peer.ID, outgoing datatransfer.Message) error {
	if n.faults.loses(outgoing) {
		return nil
	}
	if n.faults.boost && isComplete(outgoing) {
		var err error
		result := dealResponse(0, retrievaltypes.DealStatusCompleted, "")
		if outgoing, err = message.CompleteResponse(outgoing.TransferID(), true, false, result); err != nil {
			return err
		}
	}
	return n.DataTransferNetwork.SendMessage(ctx, to, outgoing)
}

func (n faultyNetwork) SetDelegate(receiver dtnet.Receiver) {
	n.DataTransferNetwork.SetDelegate(faultyReceiver{receiver, n.faults})
}

type faultyReceiver struct {
	dtnet.Receiver
	faults *tamperer
}

func (r faultyReceiver) ReceiveResponse(ctx context.Context, sender peer.ID, incoming datatransfer.Response) {
	if !r.faults.loses(incoming) {
		r.Receiver.ReceiveResponse(ctx, sender, incoming)
	}
}
