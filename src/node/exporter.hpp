#pragma once

#include "node/core.hpp"
#include "proto/gateway/server.hpp"
#include "repo/spilling_set.hpp"

namespace dagferry::detail {

// A CARv1 in the order of the walk, made a batch at a time. It ends at the first missing block.
class CarExport {
 public:
  CarExport(Core& core, std::unique_ptr<storage::BlockSource> source, const gateway::Query& query,
            ipld::SelectorPtr selector, const Cid& root);

  // Does a bounded amount of work, and returns whether there is more. What it has appended before
  // an error is valid.
  Result<bool> append_to(Bytes& out);

 private:
  Result<void> append_block(const ipld::Step& step, Bytes& out);

  Core* core_;
  std::unique_ptr<storage::BlockSource> source_;
  bool with_repeats_;
  Bytes header_;
  repo::SpillingSet seen_;
  ipld::Walker walker_;
  std::uint64_t idle_loads_ = 0;
};

// Reads what the node shares for clients that are not peers, under the node's rules and rates. Safe
// to use from several threads, and every function may block.
class Exporter {
 public:
  explicit Exporter(Node& node) : core_(&Core::of(node)) {}

  // For a client with this bearer token. Fails with `rejected`; the second also counts and logs
  // that.
  [[nodiscard]] Result<ReadScope> authorize(const std::string& token) const;
  [[nodiscard]] Result<ReadScope> admit(const std::string& client, const std::string& token) const;
  // A client without a token may read all of it too.
  [[nodiscard]] bool is_public(const ReadScope& readable) const;
  [[nodiscard]] Limits limits() const { return core_->limits(); }

  // All three fail with `not_found` for what is absent or not granted.
  [[nodiscard]] Result<SharedBytes> read_block(const ReadScope& readable, const Cid& cid) const;
  // The block in which the path ends.
  [[nodiscard]] Result<Cid> resolve(const ReadScope& readable, const Target& target) const;
  // With `root` in its header.
  [[nodiscard]] Result<std::unique_ptr<CarExport>> export_car(const ReadScope& readable,
                                                              const gateway::Query& query,
                                                              const Cid& root) const;

  // How many of the bytes may be sent next, and when.
  [[nodiscard]] std::pair<std::size_t, Instant> book(const std::string& client,
                                                     std::size_t bytes) const;
  void count_sent(std::size_t bytes) const { core_->gateway_sent_bytes += bytes; }

 private:
  [[nodiscard]] std::unique_ptr<storage::BlockSource> read_shared(const ReadScope& readable) const;

  Core* core_;
};

}  // namespace dagferry::detail
