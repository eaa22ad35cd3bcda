// The messages by which modes and dates travel beside a GraphSync transfer.
// docs/reference/extensions.md specifies them.
#pragma once

#include "base/frame_reader.hpp"
#include "base/time.hpp"
#include "fetch/source.hpp"

namespace dagferry::graphsync {

inline constexpr std::string_view attribute_protocol_name = "/dagferry/attributes/1.0.0";
// Generous, because a stream's bytes can wait behind megabytes of blocks on a slow link. A dead
// link is noticed much sooner, by the transfer's monitor.
inline constexpr Duration attribute_stream_timeout = std::chrono::minutes(2);

// The first byte of the answer. Blocks follow only `found`.
enum class AttributeStatus : std::uint8_t { found, none, refused };

using fetch::LinkChoice;

struct AttributeRequest {
  Cid root;
  std::vector<std::string> path;
  // Of a pull.
  std::string proof;
  // Of a push: its wire ID.
  std::optional<std::uint64_t> channel;
  // For the attribute DAG's root and its first link, which saves round trips.
  std::vector<LinkChoice> choices;

  [[nodiscard]] Bytes encode() const;
};

class AttributeRequestReader {
 public:
  AttributeRequestReader();

  // Consumes `input` up to the request's end, and returns the request once it is whole.
  Result<std::optional<AttributeRequest>> read(ByteView& input);

 private:
  FrameReader lines_;
  Bytes content_;
};

}  // namespace dagferry::graphsync
