#pragma once

#include <cstdint>

namespace dagferry::net {

// The running totals of the way to one peer or server, in terms that any transport can give. The
// session fills in the first group, and the protocol that carries the blocks the second.
struct LinkStats {
  // What the remote machine has confirmed of all that we sent, and what it has yet to confirm.
  std::uint64_t acknowledged_bytes = 0;
  std::uint64_t unacknowledged_bytes = 0;
  // The flow-control credit that the remote program has returned, which shows that it reads.
  std::uint64_t credited_bytes = 0;
  // What has arrived of a record that cannot be decrypted yet.
  std::uint64_t undecrypted_bytes = 0;
  bool is_relayed = false;

  std::uint64_t sent_bytes = 0;
  std::uint64_t received_bytes = 0;
  // Queued, and not yet sent.
  std::uint64_t backlog_bytes = 0;
  // Messages by which a peer that is held up by its own disk or rate limit shows that it lives.
  std::uint64_t heartbeats = 0;
};

}  // namespace dagferry::net
