#pragma once

#include "ipld/seen.hpp"
#include "store/repo.hpp"

namespace dagferry::store {

// A set that never forgets, in bounded memory: what does not fit goes to a scratch file in the
// repo.
class SpillingSet final : public ipld::SeenSet {
 public:
  // Three quarters of a power of two, which is when a SeenTable would grow.
  static constexpr std::size_t capacity_default = 3 << 16;

  explicit SpillingSet(const Repo& repo, std::size_t capacity = capacity_default)
      : repo_(&repo), capacity_(capacity) {}

  Result<std::optional<ipld::Extent>> find(const ipld::SeenKey& key) override;
  Result<void> insert(const ipld::SeenKey& key, const ipld::Extent& extent) override;

 private:
  Result<void> spill();
  Result<void> open_scratch();

  const Repo* repo_;
  std::size_t capacity_;
  ipld::SeenTable recent_;
  std::unique_ptr<Database> spilled_;
  // A Bloom filter over the spilled keys, which saves most look-ups of new ones.
  std::vector<bool> maybe_spilled_;
};

}  // namespace dagferry::store
