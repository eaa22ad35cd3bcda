// The messages of the protocol for names, which docs/reference/extensions.md specifies.
#pragma once

#include "base/bytes.hpp"
#include "base/result.hpp"
#include "base/time.hpp"
#include "dagferry/name_version.hpp"

namespace dagferry::names {

inline constexpr std::string_view protocol_name = "/dagferry/names/1.0.0";

inline constexpr std::size_t question_bytes_max = 1 << 10;
inline constexpr std::size_t answer_bytes_max = 2 << 20;
inline constexpr std::size_t versions_listed_max = 4096;

// How long an answer is held back for want of a newer version.
inline constexpr Duration hold_time = std::chrono::seconds(20);
// For a message to cross.
inline constexpr Duration message_timeout = std::chrono::seconds(30);

// In both, encode() gives a frame with its length, and decode() takes what follows the length.
struct Question {
  // Empty for all versions of all names.
  std::string name;
  std::string proof;
  // If set, the answer waits for a higher sequence number.
  std::optional<std::uint64_t> after;

  [[nodiscard]] Bytes encode() const;
  static Result<Question> decode(ByteView frame);
  bool operator==(const Question&) const = default;
};

struct Answer {
  std::vector<NameVersion> versions;
  // Why the asker may read nothing. Not safe to print.
  std::optional<std::string> refusal;

  [[nodiscard]] Bytes encode() const;
  static Result<Answer> decode(ByteView frame);
  bool operator==(const Answer&) const = default;
};

}  // namespace dagferry::names
