// Command gopeer is the other end of dagferry's interoperability tests and benchmarks: stock
// go-graphsync and go-data-transfer on go-libp2p. It binds and dials loopback only, but in the
// tests' own network namespaces.
//
//	gopeer serve [flags] CAR...   until standard input closes
//	gopeer fetch [flags] ADDRESS ROOT SELECTOR
//	gopeer walk                   one walk for each line of standard input
//	gopeer channel [flags] CAR... data-transfer, with commands on standard input
//	gopeer mock [flags] FILE [ADDRESS]  a peer that misbehaves
//	gopeer dht [flags]            the servers of a DHT, with commands on standard input
//	gopeer relay [flags]          a relay, until standard input closes
//
// Everything that it reports is one JSON object a line on standard output.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"sync"
)

type object = map[string]any

var outputLock sync.Mutex

func emit(line object) {
	outputLock.Lock()
	defer outputLock.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(line); err != nil {
		os.Exit(1)
	}
}

func main() {
	commands := map[string]func([]string) error{"serve": serve, "fetch": fetch, "walk": walk, "channel": channel, "mock": runMock, "dht": runDHT, "relay": runRelay}
	if len(os.Args) < 2 || commands[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: gopeer serve|fetch|walk|channel|mock|dht|relay ...")
		os.Exit(2)
	}
	if err := commands[os.Args[1]](os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, "gopeer:", err)
		os.Exit(1)
	}
}
