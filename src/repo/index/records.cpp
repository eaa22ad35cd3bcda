#include "repo/index/records.hpp"

#include <bit>
#include <numeric>

#include "base/result.hpp"
#include "base/varint.hpp"

namespace dagferry::repo {
namespace {

constexpr std::size_t word_bytes = sizeof(std::uint64_t);
constexpr std::size_t hashes_per_word = 4;
constexpr unsigned bits_per_hash = 5;

// Multiplied first, because the hashes of one run have their top bits in common.
std::uint64_t mask_of(std::uint64_t hash) {
  const std::uint64_t mixed = hash * 0x9E3779B97F4A7C15U;
  std::uint64_t mask = 0;
  for (unsigned at = 0; at < bits_per_hash; ++at) mask |= 1ULL << (mixed >> (58 - 6 * at) & 63U);
  return mask;
}

}  // namespace

void Record::append_to(Bytes& page) const {
  append(page, big_endian_word(hash));
  append_varint(page, key.size());
  append_varint(page, value.size());
  append(page, key);
  append(page, value);
}

std::optional<Record> Record::read(ByteView& page) {
  if (page.size() < word_bytes) return std::nullopt;
  const std::uint64_t hash = read_big_endian_word(take(page, word_bytes));
  const auto key_size = read_varint(page);
  const auto value_size = read_varint(page);
  if (!key_size || !value_size || *key_size + *value_size > page.size()) return std::nullopt;
  const ByteView key = take(page, *key_size);
  return Record{hash, key, take(page, *value_size)};
}

void Records::add(const Record& record) {
  const std::size_t offset = encoded_.size();
  record.append_to(encoded_);
  ensure(encoded_.size() <= UINT32_MAX, "a batch of records is bounded");
  slots_.push_back({record.hash, static_cast<std::uint32_t>(offset),
                    static_cast<std::uint32_t>(encoded_.size() - offset)});
}

Record Records::record_of(const Slot& slot) const {
  ByteView rest = ByteView(encoded_).subspan(slot.offset);
  return Record::read(rest).value_or(Record());
}

// Hashes are spread evenly, so this leaves only a few in each range. Returns where each one ends.
std::vector<std::size_t> Records::deal_into_ranges() {
  if (slots_.empty()) return {};
  const auto [low, high] = std::ranges::minmax(slots_, {}, &Slot::hash);
  const auto shift =
      static_cast<unsigned>(std::bit_width((high.hash - low.hash) / (slots_.size() / 4 + 2)));
  const auto range_of = [&](const Slot& slot) { return (slot.hash - low.hash) >> shift; };
  std::vector<std::size_t> ends(range_of(high) + 1);
  for (const Slot& slot : slots_) ++ends[range_of(slot)];
  std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), std::size_t{0});
  for (const Slot& slot : std::vector(slots_)) slots_[ends[range_of(slot)]++] = slot;
  return ends;
}

void Records::sort() {
  const auto key_of = [this](const Slot& slot) { return as_text(record_of(slot).key); };
  const auto is_before = [&](const Slot& a, const Slot& b) {
    if (a.hash != b.hash) return a.hash < b.hash;
    const int order = key_of(a).compare(key_of(b));
    return order != 0 ? order < 0 : a.offset > b.offset;
  };
  std::size_t begin = 0;
  for (const std::size_t end : deal_into_ranges()) {
    std::ranges::sort(std::span(slots_).subspan(begin, end - begin), is_before);
    begin = end;
  }
  const auto outdated = std::ranges::unique(slots_, [&](const Slot& a, const Slot& b) {
    return a.hash == b.hash && key_of(a) == key_of(b);
  });
  slots_.erase(outdated.begin(), outdated.end());
}

HashFilter HashFilter::sized_for(std::size_t hashes) {
  return HashFilter(Bytes((hashes / hashes_per_word + 1) * word_bytes));
}

std::size_t HashFilter::word_at(std::uint64_t hash) const {
  return ((hash & UINT32_MAX) * (words_.size() / word_bytes) >> 32U) * word_bytes;
}

void HashFilter::insert(std::uint64_t hash) {
  const MutableBytes word = MutableBytes(words_).subspan(word_at(hash));
  copy_bytes(big_endian_word(read_big_endian_word(word) | mask_of(hash)), word);
}

bool HashFilter::may_have(std::uint64_t hash) const {
  if (words_.size() < word_bytes) return true;
  return (~read_big_endian_word(ByteView(words_).subspan(word_at(hash))) & mask_of(hash)) == 0;
}

}  // namespace dagferry::repo
