// The messages by which modes and dates travel beside a GraphSync transfer. docs/extensions.md
// specifies them.
#pragma once

#include "base/frame_reader.hpp"
#include "base/time.hpp"
#include "dagferry/cid.hpp"

namespace dagferry::graphsync {

inline constexpr std::string_view attribute_protocol_name = "/dagferry/attributes/1.0.0";
// Generous, because a stream's bytes can wait behind megabytes of blocks on a slow link. A dead
// link is noticed much sooner, by the transfer's monitor.
inline constexpr Duration attribute_stream_timeout = std::chrono::minutes(2);

// The first byte of the answer. Blocks follow only `found`.
enum class AttributeStatus : std::uint8_t { found, none, refused };

// What the receiver wants done with a link. It chooses for each, in breadth-first order.
enum class LinkChoice : std::uint8_t {
  skip,
  // It holds the block, but not all that lies under it.
  enter,
  send,
  // This block and all later ones, with no further choices.
  send_rest,
};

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

// Where the block came from that a download holds back until it has the modes and dates.
enum class RootPlace : std::uint8_t { absent, local, fetched };

// What a download's sources have said since its last job.
struct AttributeInput {
  // If not empty, the bytes are the first of the answer to a request with these choices.
  std::vector<LinkChoice> first_choices;
  Bytes bytes;
  // Every source has said that it has none for us.
  bool has_none = false;
  // A source had them, and is gone.
  bool are_lost = false;

  [[nodiscard]] bool empty() const { return bytes.empty() && !has_none && !are_lost; }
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
