// GraphSync 2.0.0 messages.
#pragma once

#include <array>

#include "dagferry/request.hpp"
#include "ipld/block.hpp"

namespace dagferry::graphsync {

inline constexpr std::string_view protocol_name = "/ipfs/graphsync/2.0.0";

using WireId = std::array<std::uint8_t, 16>;

enum class Status : std::uint8_t {
  acknowledged = 10,
  additional_peers = 11,
  not_enough_gas = 12,
  other_protocol = 13,
  partial_response = 14,
  paused = 15,
  completed_full = 20,
  completed_partial = 21,
  rejected = 30,
  failed_busy = 31,
  failed_unknown = 32,
  failed_legal = 33,
  failed_not_found = 34,
  cancelled = 35,
};

inline bool is_terminal(Status status) { return status >= Status::completed_full; }

// The values are the wire's letters.
enum class Action : char { present = 'p', duplicate = 'd', missing = 'm', skipped = 's' };

struct Request {
  enum class Type : char { start = 'n', cancel = 'c', update = 'u' };

  WireId id{};
  Type type = Type::start;
  Cid root;
  DagCbor selector;
  std::int32_t priority = 0;
  Extensions extensions;
};

// One load that the responder tried.
struct Entry {
  Cid cid;
  Action action = Action::present;
  // Set if the same message carried bytes that hash to `cid`.
  std::shared_ptr<const ipld::Block> block;
};

struct Response {
  WireId id{};
  Status status = Status::partial_response;
  std::vector<Entry> entries;
  Extensions extensions;
  // Its share of the message that it came in, and the same once that was decompressed.
  std::size_t wire_bytes = 0;
  std::size_t plain_bytes = 0;
};

struct Message {
  std::vector<Request> requests;
  std::vector<Response> responses;
};

// Hashes the blocks, and gives each to the entries that name it. The others are dropped.
Result<Message> decode_message(const SharedBytes& frame);
// The same for each, with the blocks of all hashed together.
std::vector<Result<Message>> decode_messages(std::span<const SharedBytes> frames);

// A message with its length in front, in pieces, so that large blocks are not copied.
struct Frame {
  std::vector<SharedBytes> pieces;
  std::size_t size = 0;
};

Frame encode_empty_message();
Frame encode_request(const Request& request);

// Builds a message with one response.
class ResponseWriter {
 public:
  // What a message or an entry can take beyond its CIDs, block and extensions.
  static constexpr std::size_t overhead_bytes_max = 96;

  void add_entry(const Cid& cid, Action action);
  void add_block(const Cid& cid, const SharedBytes& data);
  [[nodiscard]] std::size_t size() const {
    return sealed_bytes_ + blocks_.size() + entries_.size();
  }
  // Leaves the writer empty.
  Frame finish(const WireId& id, Status status, const Extensions& extensions);

 private:
  void seal(SharedBytes piece);

  std::vector<SharedBytes> sealed_;
  std::size_t sealed_bytes_ = 0;
  Bytes blocks_;
  std::size_t block_count_ = 0;
  Bytes entries_;
  std::size_t entry_count_ = 0;
};

}  // namespace dagferry::graphsync
