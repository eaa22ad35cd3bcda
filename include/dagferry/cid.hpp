#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dagferry/error.hpp"

namespace dagferry {

// A content identifier, version 0 or 1, with any codec and hash. An immutable value: cheap to
// copy and safe to read from several threads. Spans stay valid as long as the object.
class Cid {
 public:
  // An empty value that names nothing.
  Cid() = default;

  // Reads "Qm..." or a CIDv1 in any common multibase. Fails with `invalid_argument`.
  static Result<Cid> parse(std::string_view text);
  // Reads the binary form, which must fill `bytes`. Fails with `corrupt`.
  static Result<Cid> from_bytes(std::span<const std::uint8_t> bytes);

  // Base58 for version 0, base32 for version 1.
  [[nodiscard]] std::string to_string() const;
  [[nodiscard]] std::span<const std::uint8_t> bytes() const {
    return {large_ ? large_->data() : small_.data(), size_};
  }
  [[nodiscard]] bool empty() const { return size_ == 0; }

  [[nodiscard]] int version() const { return multihash_at_ == 0 ? 0 : 1; }
  // Codes are those of the multicodec table.
  [[nodiscard]] std::uint64_t codec() const;
  [[nodiscard]] std::uint64_t hash_code() const;
  [[nodiscard]] std::span<const std::uint8_t> multihash() const {
    return bytes().subspan(multihash_at_);
  }
  [[nodiscard]] std::span<const std::uint8_t> digest() const { return bytes().subspan(digest_at_); }

  friend bool operator==(const Cid& a, const Cid& b);

 private:
  std::shared_ptr<const std::vector<std::uint8_t>> large_;
  std::array<std::uint8_t, 44> small_{};
  std::uint16_t size_ = 0;
  std::uint8_t multihash_at_ = 0;
  std::uint8_t digest_at_ = 0;
};

}  // namespace dagferry

template <>
struct std::hash<dagferry::Cid> {
  std::size_t operator()(const dagferry::Cid& cid) const noexcept;
};
