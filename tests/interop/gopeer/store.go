package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/ipfs/go-cid"
	"github.com/ipfs/go-unixfsnode"
	"github.com/ipld/go-car/v2"
	"github.com/ipld/go-car/v2/storage"
	"github.com/ipld/go-ipld-prime"
	_ "github.com/ipld/go-ipld-prime/codec/cbor"
	_ "github.com/ipld/go-ipld-prime/codec/dagcbor"
	_ "github.com/ipld/go-ipld-prime/codec/json"
	_ "github.com/ipld/go-ipld-prime/codec/raw"
	cidlink "github.com/ipld/go-ipld-prime/linking/cid"
	"github.com/multiformats/go-multihash"
)

var errAbsent = errors.New("block not found")

// A memoryStore holds every block in memory, so that go-graphsync never waits for a disk to read.
type memoryStore struct {
	lock   sync.RWMutex
	blocks map[string][]byte
	// Answers identity CIDs from the CID itself, as Kubo's and Boost's stores do.
	inlines bool
	// New blocks only go to onPut.
	forgets bool
	// If set, each new block is also written here.
	onPut func(cid.Cid, []byte) error
	// If set, called before each read.
	onGet func()
}

func newMemoryStore(cars []string) (*memoryStore, error) {
	store := &memoryStore{blocks: map[string][]byte{}, inlines: true}
	for _, path := range cars {
		if err := store.loadCar(path); err != nil {
			return nil, err
		}
	}
	return store, nil
}

func (s *memoryStore) loadCar(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	reader, err := car.NewBlockReader(bufio.NewReader(file), car.ZeroLengthSectionAsEOF(true))
	if err != nil {
		return err
	}
	for {
		block, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := s.put(block.Cid(), block.RawData()); err != nil {
			return err
		}
	}
}

// holdAt makes the read with this number wait, and returns the function that lets it go on.
func (s *memoryStore) holdAt(number int64) func() {
	var reads atomic.Int64
	released := make(chan struct{})
	s.onGet = func() {
		if reads.Add(1) == number {
			emit(object{"event": "holding"})
			<-released
		}
	}
	return sync.OnceFunc(func() { close(released) })
}

func (s *memoryStore) count() int {
	s.lock.RLock()
	defer s.lock.RUnlock()
	return len(s.blocks)
}

func (s *memoryStore) get(id cid.Cid) ([]byte, error) {
	if id.Prefix().MhType == multihash.IDENTITY && s.inlines {
		decoded, err := multihash.Decode(id.Hash())
		if err != nil {
			return nil, err
		}
		return decoded.Digest, nil
	}
	s.lock.RLock()
	defer s.lock.RUnlock()
	if data, found := s.blocks[string(id.Hash())]; found {
		return data, nil
	}
	return nil, errAbsent
}

func (s *memoryStore) put(id cid.Cid, data []byte) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	if _, found := s.blocks[string(id.Hash())]; found {
		return nil
	}
	// go-graphsync takes a nil slice for a missing block.
	if data == nil {
		data = []byte{}
	}
	if !s.forgets {
		s.blocks[string(id.Hash())] = data
	}
	if s.onPut == nil {
		return nil
	}
	return s.onPut(id, data)
}

// A blockWriter lets go-graphsync hand a block over without copying it.
type blockWriter struct {
	bytes.Buffer
}

func (w *blockWriter) SetBytes(data []byte) error {
	w.Buffer = *bytes.NewBuffer(data)
	return nil
}

func (s *memoryStore) linkSystem() ipld.LinkSystem {
	system := cidlink.DefaultLinkSystem()
	system.TrustedStorage = true
	system.StorageReadOpener = func(_ ipld.LinkContext, link ipld.Link) (io.Reader, error) {
		if s.onGet != nil {
			s.onGet()
		}
		data, err := s.get(link.(cidlink.Link).Cid)
		return bytes.NewBuffer(data), err
	}
	system.StorageWriteOpener = func(ipld.LinkContext) (io.Writer, ipld.BlockWriteCommitter, error) {
		writer := &blockWriter{}
		return writer, func(link ipld.Link) error { return s.put(link.(cidlink.Link).Cid, writer.Bytes()) }, nil
	}
	unixfsnode.AddUnixFSReificationToLinkSystem(&system)
	return system
}

// createFile returns a writer, and a function that ends the file.
func createFile(path string) (io.Writer, func() error, error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, nil, err
	}
	buffered := bufio.NewWriterSize(file, 256<<10)
	return buffered, func() error { return errors.Join(buffered.Flush(), file.Sync(), file.Close()) }, nil
}

func carWriter(output io.Writer, root cid.Cid) (func(cid.Cid, []byte) error, error) {
	writer, err := storage.NewWritable(output, []cid.Cid{root}, car.WriteAsCarV1(true))
	return func(id cid.Cid, data []byte) error {
		return writer.Put(context.Background(), id.KeyString(), data)
	}, err
}

func leafWriter(output io.Writer) func(cid.Cid, []byte) error {
	return func(id cid.Cid, data []byte) (err error) {
		if id.Type() == cid.Raw {
			_, err = output.Write(data)
		}
		return err
	}
}
