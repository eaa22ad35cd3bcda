#include "ipld/seen.hpp"

#include <sodium.h>

#include <array>
#include <bit>

#include "base/random.hpp"

namespace dagferry::ipld {
namespace {

using Bits128 = std::array<std::uint8_t, 16>;
constexpr SeenKey vacant{};

}  // namespace

SeenKey SeenKey::of(std::uint64_t domain, ByteView bytes) {
  static const SeenKey secret = [] {
    Bits128 random{};
    random_bytes(random);
    return std::bit_cast<SeenKey>(random);
  }();
  const auto key = std::bit_cast<Bits128>(SeenKey{secret.high ^ domain, secret.low});
  Bits128 hash{};
  crypto_shorthash_siphashx24(hash.data(), bytes.data(), bytes.size(), key.data());
  return std::bit_cast<SeenKey>(hash);
}

Result<bool> SeenSet::add(const SeenKey& key) {
  if (TRY(find(key))) return false;
  TRY(insert(key, {}));
  return true;
}

std::size_t SeenTable::probe(const SeenKey& key) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t at = key.low & mask;
  while (slots_[at].key != key && slots_[at].key != vacant) at = (at + 1) & mask;
  return at;
}

std::optional<Extent> SeenTable::find(const SeenKey& key) const {
  if (slots_.empty()) return std::nullopt;
  const Slot& slot = slots_[probe(key)];
  if (slot.key == vacant) return std::nullopt;
  return slot.extent;
}

void SeenTable::insert(const SeenKey& key, const Extent& extent) {
  if (size_ * 4 >= slots_.size() * 3) {
    const std::size_t grown = std::max<std::size_t>(16, slots_.size() * 2);
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(grown))) {
      if (slot.key != vacant) slots_[probe(slot.key)] = slot;
    }
  }
  Slot& slot = slots_[probe(key)];
  if (slot.key == vacant) ++size_;
  slot = {key, extent};
}

std::vector<SeenTable::Slot> SeenTable::drain() {
  size_ = 0;
  std::erase_if(slots_, [](const Slot& slot) { return slot.key == vacant; });
  return std::exchange(slots_, {});
}

Result<std::optional<Extent>> SeenCache::find(const SeenKey& key) {
  if (auto extent = recent_.find(key)) return extent;
  auto extent = older_.find(key);
  if (extent) TRY(insert(key, *extent));
  return extent;
}

Result<void> SeenCache::insert(const SeenKey& key, const Extent& extent) {
  if (recent_.size() >= capacity_) older_ = std::exchange(recent_, {});
  recent_.insert(key, extent);
  return {};
}

}  // namespace dagferry::ipld
