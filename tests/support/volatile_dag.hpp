#pragma once

#include "ipld/block.hpp"
#include "support/dag.hpp"

namespace dagferry::test {

// A simulated disk that can fill up, and that loses in a crash what was not synced.
class VolatileDag final : public Dag {
 public:
  Result<void> put(const Cid& cid, ByteView data) override {
    ensure(ipld::Block::verify(cid, Buffer::copy_of(data)).has_value(),
           "only verified blocks are stored");
    if (has(cid)) return {};
    if (size() >= capacity) return fail(ErrorCode::disk_full, "the simulated disk is full");
    unsynced_.push_back(cid);
    return Dag::put(cid, data);
  }

  [[nodiscard]] std::size_t unsynced() const { return unsynced_.size(); }
  void sync() { unsynced_.clear(); }
  void crash(const std::function<bool()>& loses_next) {
    for (const Cid& cid : std::exchange(unsynced_, {})) {
      if (loses_next()) remove(cid);
    }
  }

  // In blocks.
  std::size_t capacity = SIZE_MAX;

 private:
  std::vector<Cid> unsynced_;
};

}  // namespace dagferry::test
