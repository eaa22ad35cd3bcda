#pragma once

#include "node/core.hpp"

namespace dagferry::detail {

// Reads what the node shares for clients that are not peers, under the node's rules and rates. Safe
// to use from several threads, and every function may block.
class Exporter {
 public:
  struct Selection {
    Target target;
    Scope scope = Scope::all;
    std::optional<ByteRange> bytes;
    bool with_repeats = false;
  };
  using Write = std::function<Result<void>(ByteView)>;

  explicit Exporter(Node& node) : core_(node.core_.get()) {}

  // For a client with this bearer token. Fails with `rejected`; the second also counts and logs
  // that.
  [[nodiscard]] Result<Grant> authorize(const std::string& token) const;
  [[nodiscard]] Result<Grant> admit(const std::string& client, const std::string& token) const;
  // A client without a token may read all of it too.
  [[nodiscard]] bool is_public(const Grant& grant) const;
  [[nodiscard]] Limits limits() const { return core_->limits(); }

  // All three fail with `not_found` for what is absent or not granted.
  [[nodiscard]] Result<SharedBytes> read_block(const Grant& grant, const Cid& cid) const;
  // The block in which the path ends.
  [[nodiscard]] Result<Cid> resolve(const Grant& grant, const Target& target) const;
  // A CARv1 in the order of the walk, with `root` in its header. It ends at the first missing
  // block.
  [[nodiscard]] Result<void> write_car(const Grant& grant, const Selection& selection,
                                       const Cid& root, const Write& write) const;

  // How many of the bytes may be sent next, and when.
  [[nodiscard]] std::pair<std::size_t, Instant> book(const std::string& client,
                                                     std::size_t bytes) const;

 private:
  [[nodiscard]] std::unique_ptr<storage::BlockSource> read_shared(const Grant& grant) const;

  Core* core_;
};

}  // namespace dagferry::detail
