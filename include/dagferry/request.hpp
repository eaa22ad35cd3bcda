// The terms in which policies, events and diagnostics speak of GraphSync requests.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dagferry/cid.hpp"

namespace dagferry {

// Unique within one Node, across both directions. An outgoing request keeps its ID when it is sent
// again, although the ID on the wire changes.
using RequestId = std::uint64_t;

enum class Direction : std::uint8_t {
  incoming,  // The peer asked, and we send blocks.
  outgoing,  // We asked.
};

// What holds up a request or a transfer. Later releases may add values.
enum class WaitingOn : std::uint8_t {
  decision,     // The policy or the validator has not answered.
  slot,         // Too many requests or transfers are running.
  budget,       // The send budget is used up, and the network is draining it.
  peer_credit,  // The peer has stopped taking data.
  disk,         // Blocks are being read, or checked and written, or are next in turn.
  pause,        // Either side paused the request; our own user paused the transfer.
  peer,         // The peer's response, or the connection to it.
  network,      // The last bytes are on their way out.

  // Only of transfers.
  connection,  // We are dialling, or are in line for that.
  backoff,     // It stalled or lost its connection, and will try again.
  acceptance,  // The peer has not answered the opening or the restart.
  peer_queue,  // The peer has accepted, and has not got to it.
  peer_pause,  // The peer paused it.
  voucher,     // Our data limit or finalization needs new terms.
  restart,     // Only the initiator can take it up again.
  completion,  // The data has moved, and the responder has not said that it is done.
  daemon,      // It is stored, and this node has not taken it up.

  rate_limit,  // Our own. Of requests too.
  search,      // No source has the next block, and we are looking for a provider.
};

std::string_view to_string(WaitingOn waiting_on);

// One IPLD value, encoded as DAG-CBOR.
using DagCbor = std::vector<std::uint8_t>;
Result<DagCbor> from_dag_json(std::string_view json);
Result<std::string> to_dag_json(std::span<const std::uint8_t> dag_cbor);

// GraphSync extensions by name. Names that start with "dagferry/" belong to the library.
using Extensions = std::map<std::string, DagCbor, std::less<>>;

struct RequestInfo {
  RequestId id = 0;
  // The peer's ID.
  std::string peer;
  Cid root;
  DagCbor selector;
  // Higher goes first among one peer's requests.
  std::int32_t priority = 0;
  Extensions extensions;
};

struct BlockInfo {
  Cid cid;
  // The load's place in the walk, from 1, as go-graphsync counts it.
  std::uint64_t index = 0;
  std::uint64_t size = 0;
  // The block's size if its bytes travel, else 0.
  std::uint64_t wire_bytes = 0;
};

}  // namespace dagferry
