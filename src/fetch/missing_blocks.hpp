#pragma once

#include <unordered_map>

#include "base/limits.hpp"
#include "ipld/seen.hpp"

namespace dagferry::fetch {

// The blocks that no source has, and the reasons that were given for the first of them.
class MissingBlocks {
 public:
  explicit MissingBlocks(std::unique_ptr<ipld::SeenSet> set) : set_(std::move(set)) {}

  Result<void> add(const Cid& cid) { return set_->insert(key_of(cid), {}); }
  Result<bool> contains(const Cid& cid) { return TRY(set_->find(key_of(cid))).has_value(); }

  void explain(const Cid& cid, const std::optional<Error>& why) {
    if (why && reasons_.size() < limits::missing_links_listed) reasons_[cid] = *why;
  }
  // Null if none was given.
  [[nodiscard]] const Error* reason(const Cid& cid) const {
    const auto found = reasons_.find(cid);
    return found == reasons_.end() ? nullptr : &found->second;
  }

 private:
  static ipld::SeenKey key_of(const Cid& cid) {
    return ipld::SeenKey::of(ipld::seen_missing, cid.bytes());
  }

  std::unique_ptr<ipld::SeenSet> set_;
  std::unordered_map<Cid, Error> reasons_;
};

}  // namespace dagferry::fetch
