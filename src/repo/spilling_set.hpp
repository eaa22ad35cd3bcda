#pragma once

#include "ipld/seen.hpp"
#include "repo/repo.hpp"

namespace dagferry::repo {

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

  const Repo* repo_;
  std::size_t capacity_;
  ipld::SeenTable recent_;
  std::unique_ptr<Database> scratch_;
  std::optional<RunTable> spilled_;
};

}  // namespace dagferry::repo
