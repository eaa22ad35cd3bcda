package main

import (
	"encoding/json"
	"sync/atomic"

	datatransfer "github.com/filecoin-project/go-data-transfer/v2"
	retrievaltypes "github.com/filecoin-project/go-retrieval-types"
	"github.com/filecoin-project/go-state-types/big"
	"github.com/ipfs/go-cid"
	"github.com/ipld/go-ipld-prime"
	"github.com/ipld/go-ipld-prime/datamodel"
	"github.com/libp2p/go-libp2p/core/peer"
)

const resultType = "test/result"

// The terms are a validator's answer. Their zero value accepts.
type terms struct {
	Reject   bool
	Pause    bool
	Limit    uint64
	Finalize bool
	Result   json.RawMessage
}

func (t terms) result() datatransfer.ValidationResult {
	result := datatransfer.ValidationResult{
		Accepted: !t.Reject, ForcePause: t.Pause, DataLimit: t.Limit, RequiresFinalization: t.Finalize,
	}
	if value, err := parseJSON(string(t.Result)); err == nil {
		result.VoucherResult = &datatransfer.TypedVoucher{Type: resultType, Voucher: value}
	}
	return result
}

// A validator answers with the latest terms, and a retrieval proposal as a provider does.
type validator struct {
	terms atomic.Pointer[terms]
	store *memoryStore
}

func newValidator(first terms, store *memoryStore) *validator {
	made := &validator{store: store}
	made.terms.Store(&first)
	return made
}

func (v *validator) ValidatePush(
	datatransfer.ChannelID, peer.ID, datamodel.Node, cid.Cid, datamodel.Node,
) (datatransfer.ValidationResult, error) {
	return v.terms.Load().result(), nil
}

func (v *validator) ValidatePull(
	_ datatransfer.ChannelID, _ peer.ID, voucher datamodel.Node, root cid.Cid, selector datamodel.Node,
) (datatransfer.ValidationResult, error) {
	proposal, err := retrievaltypes.DealProposalFromNode(voucher)
	if err != nil {
		return v.terms.Load().result(), nil
	}
	status, why := retrievaltypes.DealStatusAccepted, ""
	if _, err := v.store.get(root); err != nil {
		status, why = retrievaltypes.DealStatusRejected, "there is no piece with that root"
	} else if proposal.PayloadCID != root || !ipld.DeepEqual(proposal.Selector.Node, selector) || !proposal.PricePerByte.IsZero() {
		status, why = retrievaltypes.DealStatusRejected, "the proposal does not fit the request"
	}
	return datatransfer.ValidationResult{Accepted: why == "", VoucherResult: dealResponse(proposal.ID, status, why)}, nil
}

func (v *validator) ValidateRestart(datatransfer.ChannelID, datatransfer.ChannelState) (datatransfer.ValidationResult, error) {
	return v.terms.Load().result(), nil
}

func dealResponse(id retrievaltypes.DealID, status retrievaltypes.DealStatus, why string) *datatransfer.TypedVoucher {
	response := retrievaltypes.DealResponse{ID: id, Status: status, Message: why, PaymentOwed: big.Zero()}
	voucher := response.AsVoucher()
	return &voucher
}
