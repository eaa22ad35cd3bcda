#include "store/spilling_set.hpp"

#include <array>

namespace dagferry::store {
namespace {

constexpr std::size_t filter_bits = 1 << 26;

constexpr const char* scratch_schema = R"(
  CREATE TABLE seen (
    high INTEGER, low INTEGER, loads INTEGER, bytes INTEGER, PRIMARY KEY (high, low)) WITHOUT ROWID
)";

std::array<std::size_t, 3> filter_positions(const ipld::SeenKey& key) {
  return {key.high % filter_bits, (key.high >> 32U) % filter_bits, (key.low >> 32U) % filter_bits};
}

}  // namespace

Result<std::optional<ipld::Extent>> SpillingSet::find(const ipld::SeenKey& key) {
  std::optional<ipld::Extent> found = recent_.find(key);
  const auto is_set = [this](std::size_t bit) { return maybe_spilled_[bit]; };
  if (found || !spilled_ || !std::ranges::all_of(filter_positions(key), is_set)) return found;
  TRY(spilled_->query("SELECT loads, bytes FROM seen WHERE high = ? AND low = ?",
                      {key.high, key.low},
                      [&](const Row& row) { found = {row.count(0), row.count(1)}; }));
  return found;
}

Result<void> SpillingSet::insert(const ipld::SeenKey& key, const ipld::Extent& extent) {
  if (recent_.size() >= capacity_) TRY(spill());
  recent_.insert(key, extent);
  return {};
}

Result<void> SpillingSet::open_scratch() {
  spilled_ = std::make_unique<Database>(TRY(repo_->open_scratch(scratch_schema)));
  maybe_spilled_.resize(filter_bits);
  return {};
}

Result<void> SpillingSet::spill() {
  if (!spilled_) TRY(open_scratch());
  std::vector<ipld::SeenTable::Slot> slots = recent_.drain();
  std::ranges::sort(slots, {}, [](const auto& slot) { return slot.key.high; });
  return spilled_->transaction([&]() -> Result<void> {
    for (const auto& [key, extent] : slots) {
      for (const std::size_t bit : filter_positions(key)) maybe_spilled_[bit] = true;
      TRY(spilled_->execute("INSERT OR REPLACE INTO seen VALUES (?, ?, ?, ?)",
                            {key.high, key.low, extent.loads, extent.bytes}));
    }
    return {};
  });
}

}  // namespace dagferry::store
