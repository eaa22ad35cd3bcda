#pragma once

#include <functional>

#include "base/event_sink.hpp"
#include "base/job.hpp"
#include "dagferry/limits.hpp"
#include "dagferry/policy.hpp"
#include "proto/graphsync/attribute_upload.hpp"

namespace dagferry::graphsync {

// Who decides on a peer's request.
enum class Claim : std::uint8_t { policy, policy_then_owner, owner };

using Gate = std::function<Result<void>(const std::string& peer, const std::string& proof)>;

// What the state machines get from whoever drives them.
struct Config {
  Limits limits;
  JobQueue run;
  // Walks that may be on workers at once.
  std::size_t uploads_at_once = 4;
  // As ipld::large_blocks_per_hashing(). A simulation must not depend on the processor.
  std::size_t large_blocks_per_hashing = 2;
  EventSink* events = nullptr;
  // May be null.
  std::shared_ptr<Policy> policy;
  // What this peer is served from, unless the policy chooses a store.
  std::function<std::unique_ptr<storage::BlockSource>(const std::string& peer,
                                                      const std::string& proof)>
      make_source;
  // Called within a job. Fails with `rejected` if the peer may not ask; a push has been checked.
  // May be unset.
  std::function<Result<std::optional<StoredAttributes>>(const std::string& peer,
                                                        const AttributeRequest&)>
      find_attributes;
  // Called within a job with an error of our storage. The peer gets no details, which name our
  // files.
  std::function<void(const Error&)> on_source_error;
  std::function<Claim(const Extensions&)> claim;
  // Whether the peer may make a request that the owner does not claim. If unset, it may.
  Gate gate;
};

}  // namespace dagferry::graphsync
