#pragma once

#include <deque>

#include "proto/graphsync/attribute_message.hpp"
#include "unixfs/attribute_dag.hpp"

namespace dagferry::graphsync {

struct StoredAttributes {
  unixfs::AttributeRoot root;
  // Has the blocks under the root.
  std::unique_ptr<storage::BlockSource> blocks;
};

// Sends those blocks of one attribute DAG that the receiver chooses. The receiver names no CID, so
// it can reach nothing else. Runs on a worker, a batch at a time.
class AttributeUpload {
 public:
  explicit AttributeUpload(StoredAttributes stored) : stored_(std::move(stored)) {}

  void add_choices(std::span<const LinkChoice> choices);
  // Appends the next blocks, each with its length in front.
  Result<void> run(Bytes& out);

  // The upload can go on without further choices.
  [[nodiscard]] bool is_runnable() const { return !is_done() && !choices_.empty(); }
  [[nodiscard]] bool is_done() const { return links_.empty(); }
  [[nodiscard]] std::size_t memory() const {
    return (links_.size() * sizeof(Cid)) + choices_.size();
  }

 private:
  Result<SharedBytes> load_and_follow(const Cid& link);

  StoredAttributes stored_;
  // An empty CID stands for the root.
  std::deque<Cid> links_{Cid()};
  std::deque<LinkChoice> choices_;
  std::uint64_t loaded_bytes_ = 0;
};

}  // namespace dagferry::graphsync
