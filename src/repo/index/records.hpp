// The records of a RunTable, in memory and as its pages hold them.
#pragma once

#include <algorithm>
#include <optional>

#include "base/bytes.hpp"

namespace dagferry::repo {

// Identified by its hash and its key together, and ordered by them.
struct Record {
  // Must be uniformly random, and beyond a peer's control.
  std::uint64_t hash = 0;
  ByteView key;
  ByteView value;

  void append_to(Bytes& page) const;
  // Consumes one, which points into the page. Nothing if it is cut short.
  static std::optional<Record> read(ByteView& page);
};

class Records {
 public:
  void add(const Record& record);
  // Of records that are identical but for their values, only the one added last stays.
  void sort();

  [[nodiscard]] std::size_t size() const { return slots_.size(); }
  [[nodiscard]] std::uint64_t hash_at(std::size_t index) const { return slots_[index].hash; }
  // Of sorted records: the first whose hash is not lower.
  [[nodiscard]] std::size_t lower_bound(std::uint64_t hash) const {
    return static_cast<std::size_t>(std::ranges::lower_bound(slots_, hash, {}, &Slot::hash) -
                                    slots_.begin());
  }
  // Valid until the next add().
  [[nodiscard]] Record operator[](std::size_t index) const { return record_of(slots_[index]); }
  [[nodiscard]] ByteView encoded_at(std::size_t index) const {
    return ByteView(encoded_).subspan(slots_[index].offset, slots_[index].size);
  }

 private:
  struct Slot {
    std::uint64_t hash;
    std::uint32_t offset;
    std::uint32_t size;
  };

  [[nodiscard]] Record record_of(const Slot& slot) const;
  std::vector<std::size_t> deal_into_ranges();

  Bytes encoded_;
  std::vector<Slot> slots_;
};

// A Bloom filter that keeps all of a hash's bits in one word, so that asking costs one cache miss.
class HashFilter {
 public:
  // One that passes everything.
  HashFilter() = default;
  static HashFilter sized_for(std::size_t hashes);
  explicit HashFilter(ByteView encoded) : words_(to_bytes(encoded)) {}

  void insert(std::uint64_t hash);
  // Wrong about one absent hash in two hundred.
  [[nodiscard]] bool may_have(std::uint64_t hash) const;
  // Lets the cache misses of several filters overlap.
  void prefetch(std::uint64_t hash) const { __builtin_prefetch(words_.data() + word_at(hash)); }
  [[nodiscard]] ByteView encoded() const { return words_; }

 private:
  [[nodiscard]] std::size_t word_at(std::uint64_t hash) const;

  Bytes words_;
};

}  // namespace dagferry::repo
