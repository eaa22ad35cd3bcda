// Bitswap's messages, in versions 1.1.0 and 1.2.0.
#pragma once

#include "ipld/block.hpp"

namespace dagferry::bitswap {

struct Want {
  Cid cid;
  // The highest goes first.
  std::int32_t priority = 0;
  bool is_cancel = false;
  // It asks only whether the peer has the block.
  bool is_have = false;
  bool send_dont_have = false;
};

struct Presence {
  Cid cid;
  bool has_block = true;
};

struct Message {
  // Of each list. The rest is ignored, since an item takes far more memory than it does bytes.
  static constexpr std::size_t items_max = 1 << 14;

  std::vector<Want> wants;
  // The wants replace all earlier ones.
  bool is_full = false;
  // Each has the CID that its bytes hash to. Those with a hash that we lack are left out.
  std::vector<ipld::Block> blocks;
  std::vector<Presence> presences;
  std::size_t wire_bytes = 0;
};

// The blocks share the frame's memory. Without `with_blocks`, they are skipped unhashed.
Result<Message> decode_message(const SharedBytes& frame, bool with_blocks = true);

// A message with its length in front.
struct Frame {
  std::vector<SharedBytes> pieces;
  std::size_t size = 0;
};

Frame encode_wants(std::span<const Want> wants);

// Builds one message of answers. Large blocks are not copied.
class AnswerWriter {
 public:
  // More than a block or a presence adds to its CID and its data.
  static constexpr std::size_t overhead_bytes = 32;

  void add_block(const Cid& cid, SharedBytes data);
  void add_presence(const Presence& presence);
  [[nodiscard]] std::size_t size() const { return body_.size + tail_.size(); }
  // Leaves the writer empty.
  Frame finish();

 private:
  void add_piece(SharedBytes piece);

  Frame body_;
  Bytes tail_;
};

}  // namespace dagferry::bitswap
