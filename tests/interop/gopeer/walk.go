package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"

	"github.com/ipfs/go-cid"
	"github.com/ipfs/go-graphsync/ipldutil"
	"github.com/ipld/go-ipld-prime"
	"github.com/ipld/go-ipld-prime/codec/dagcbor"
	"github.com/ipld/go-ipld-prime/datamodel"
	cidlink "github.com/ipld/go-ipld-prime/linking/cid"
	"github.com/ipld/go-ipld-prime/traversal"
)

type walkCase struct {
	Car      string `json:"car"`
	Root     string `json:"root"`
	Selector string `json:"selector"`
	LoadsMax int    `json:"loads_max"`
}

// walk reports the loads of go-graphsync's own traverser, as its responder drives it.
func walk([]string) error {
	stores := map[string]*memoryStore{}
	for input := json.NewDecoder(os.Stdin); input.More(); {
		var next walkCase
		err := input.Decode(&next)
		if err == nil && stores[next.Car] == nil {
			stores[next.Car], err = newMemoryStore([]string{next.Car})
		}
		if err != nil {
			return err
		}
		loads, err := walkOne(stores[next.Car], next)
		emit(object{"loads": loads, "failed": err != nil})
	}
	return nil
}

func walkOne(store *memoryStore, wanted walkCase) ([]string, error) {
	loads := []string{}
	root, rootErr := cid.Decode(wanted.Root)
	selector, selectorErr := parseAsSent(wanted.Selector)
	if err := errors.Join(rootErr, selectorErr); err != nil {
		return loads, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	system := store.linkSystem()
	traverser := ipldutil.TraversalBuilder{
		Root: cidlink.Link{Cid: root}, Selector: selector, LinkSystem: system, Visitor: readMatchedBytes,
	}.Start(ctx)
	for {
		if done, err := traverser.IsComplete(); done || len(loads) == wanted.LoadsMax {
			return loads, err
		}
		link, linkContext := traverser.CurrentRequest()
		loads = append(loads, link.String())
		block, err := system.StorageReadOpener(linkContext, link)
		if err != nil {
			traverser.Error(traversal.SkipMe{})
		} else if err := traverser.Advance(block); err != nil {
			return loads, err
		}
	}
}

// On the wire, a selector's fields are in DAG-CBOR's order.
func parseAsSent(text string) (datamodel.Node, error) {
	node, err := parseJSON(text)
	if err != nil {
		return nil, err
	}
	encoded, err := ipld.Encode(node, dagcbor.Encode)
	if err != nil {
		return nil, err
	}
	return ipld.Decode(encoded, dagcbor.Decode)
}

// A responder reads each matched file to its end, and takes no notice of errors there.
func readMatchedBytes(_ traversal.Progress, node datamodel.Node, reason traversal.VisitReason) error {
	file, isFile := node.(datamodel.LargeBytesNode)
	if reason != traversal.VisitReason_SelectionMatch || !isFile {
		return nil
	}
	if reader, err := file.AsLargeBytes(); err == nil {
		_, _ = io.Copy(io.Discard, reader)
	}
	return nil
}
