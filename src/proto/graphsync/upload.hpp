#pragma once

#include "dagferry/policy.hpp"
#include "dagferry/progress.hpp"
#include "proto/graphsync/extensions.hpp"
#include "proto/graphsync/outbox.hpp"
#include "storage/block_source.hpp"

namespace dagferry::graphsync {

// The walk behind one response. It runs on a worker, a batch at a time, and turns blocks into
// messages; the Responder decides when, and how much.
class Upload {
 public:
  struct Setup {
    WireId id;
    std::shared_ptr<const RequestInfo> request;
    // The request's dagferry extensions, which the policy does not see.
    Extensions own_extensions;
    std::unique_ptr<storage::BlockSource> source;
    std::shared_ptr<Policy> policy;
    std::uint64_t link_budget = 0;
    std::function<void(const Error&)> on_source_error;
    // Nothing outside the root's own walk may be served.
    bool root_only = false;
  };

  struct Allowance {
    std::size_t bytes = 0;
    // The first block may be larger.
    bool may_exceed = false;
    bool record_blocks = false;
    // The batch ends with the block that reaches this many bytes of blocks.
    std::uint64_t payload_bytes = UINT64_MAX;
    // If set, the requester takes compressed messages, and has a link of this rate.
    std::optional<std::uint64_t> link_rate;
  };

  struct Batch {
    std::vector<OutgoingMessage> messages;
    // The last message's status. It says whether the walk has paused or ended.
    Status status = Status::partial_response;
    std::optional<Reason> reason;
    // What the next block needs, if it did not fit.
    std::size_t wanted_bytes = 0;
    std::uint64_t loads = 0;
    std::size_t walk_bytes = 0;
    std::string path;
    // The blocks so far whose files have changed, if this batch found more.
    std::optional<Missing> changed;
  };

  explicit Upload(Setup setup);

  Batch run(const Allowance& allowance);
  // Frees the memory of what was sent. Some blocks may then be sent a second time.
  void forget_repeats();

 private:
  // Each returns false to end the batch.
  Result<bool> start();
  Result<bool> load_next(ipld::Walker& walker, const ipld::Step& step);
  Result<bool> load_block(ipld::Walker& walker, const ipld::Step& step);
  Result<bool> report_missing(ipld::Walker& walker, const ipld::Step& step, bool changed);
  Result<bool> consult_policy(const BlockInfo& block);

  Result<void> retrace(ipld::Walker& walker, const ipld::Step& step);
  Result<std::optional<storage::Found>> find(const Cid& cid, std::size_t read_up_to, bool& changed);
  [[nodiscard]] bool tracks_blocks(const ipld::Step& step) const;
  Result<bool> was_sent(const ipld::Step& step);
  void make_room(std::size_t bytes);
  void flush(Status status);
  void end(Status status, const Reason& reason);

  Setup setup_;
  RequestOptions options_;
  ipld::SeenCache seen_;
  std::optional<ipld::Walker> walker_;
  std::uint64_t entries_ = 0;
  std::uint64_t repeats_in_a_row_ = 0;
  bool had_missing_ = false;
  // Blocks whose files have changed, and what the store last said of one.
  Missing changed_;
  std::string last_change_;

  // The state of the current batch.
  Allowance allowance_;
  Batch batch_;
  std::size_t batch_bytes_ = 0;
  std::size_t read_bytes_ = 0;
  ResponseWriter writer_;
  OutgoingMessage message_;
  Extensions extensions_;
};

}  // namespace dagferry::graphsync
