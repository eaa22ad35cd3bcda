#include "proto/graphsync/compression.hpp"

#include <zstd.h>

#include "base/text.hpp"
#include "base/varint.hpp"
#include "ipld/cbor.hpp"
#include "proto/graphsync/extensions.hpp"
#include "proto/graphsync/go_limits.hpp"

namespace dagferry::graphsync {
namespace {

// A longer run compresses better. This is zstd's window at these levels, and about a batch.
constexpr std::size_t run_bytes_max = (2 << 20) + (64 << 10);
// The framing would eat what a shorter run saves.
constexpr std::size_t run_bytes_min = 512;
// A run must shrink by this part of its size.
constexpr std::size_t saving_one_in = 16;

// A long run is judged by slices from all over it, which costs a hundredth of compressing it.
constexpr std::size_t sample_slices = 16;
constexpr std::size_t sample_slice_bytes = 512;
constexpr std::size_t sampled_run_bytes_min = 64 << 10;

// The highest level at which one core keeps the link full with text. None if no level does.
std::optional<int> level_for(std::uint64_t link_rate) {
  if (link_rate == 0) return 3;
  if (link_rate < 16U << 20U) return 5;
  if (link_rate < 48U << 20U) return 3;
  return link_rate < 192U << 20U ? std::optional(1) : std::nullopt;
}

// Empty if it saves too little.
Bytes compress_bytes(ByteView plain, int level) {
  Bytes packed(plain.size() - (plain.size() / saving_one_in));
  const std::size_t size =
      ZSTD_compress(packed.data(), packed.size(), plain.data(), plain.size(), level);
  packed.resize(ZSTD_isError(size) != 0 ? 0 : size);
  return packed;
}

// The first `bytes` of every `step` bytes of the messages.
Bytes gather(std::span<const OutgoingMessage> run, std::size_t size, std::size_t step,
             std::size_t bytes) {
  Bytes gathered;
  gathered.reserve(size / step * bytes);
  std::size_t at = 0;
  for (const OutgoingMessage& message : run) {
    for (const SharedBytes& piece : message.frame.pieces) {
      for (ByteView rest = piece.view(); !rest.empty();) {
        const bool is_wanted = at % step < bytes;
        const ByteView part = take(rest, (is_wanted ? bytes : step) - (at % step));
        if (is_wanted) append(gathered, part);
        at += part.size();
      }
    }
  }
  return gathered;
}

std::optional<Frame> compress_run(std::span<const OutgoingMessage> run, std::size_t size,
                                  const WireId& id, int level) {
  if (size < run_bytes_min || size > limits::message_bytes) return std::nullopt;
  if (size >= sampled_run_bytes_min &&
      compress_bytes(gather(run, size, size / sample_slices, sample_slice_bytes), 1).empty())
    return std::nullopt;
  const Bytes packed = compress_bytes(gather(run, size, size, size), level);
  if (packed.empty()) return std::nullopt;
  Extensions extensions;
  ipld::cbor::write_bytes(extensions[extension::zstd], packed);
  Frame frame = ResponseWriter().finish(id, Status::partial_response, extensions);
  return frame.size < size ? std::optional(std::move(frame)) : std::nullopt;
}

OutgoingMessage standing_for(std::span<OutgoingMessage> run, Frame frame) {
  OutgoingMessage joined{
      .frame = std::move(frame), .status = run.back().status, .covered = run.back().covered};
  for (OutgoingMessage& message : run) {
    joined.payload_bytes += message.payload_bytes;
    std::ranges::move(message.blocks, std::back_inserter(joined.blocks));
  }
  return joined;
}

// The extension's other value, `true`, is the confirmation.
std::optional<ByteView> find_packed(const Response& response) {
  const auto found = response.extensions.find(extension::zstd);
  if (found == response.extensions.end()) return std::nullopt;
  const auto item = ipld::cbor::Reader(found->second).expect(ipld::cbor::Kind::bytes);
  return item ? std::optional(item->payload) : std::nullopt;
}

std::unexpected<Error> badly_compressed(std::string_view why) {
  return fail(ErrorCode::protocol, "the peer sent a malformed compressed message: {}", why);
}

// In one piece, zstd needs no window of its own, so the size that is checked here is all it takes.
Result<SharedBytes> decompress_bytes(ByteView packed) {
  const std::uint64_t size = ZSTD_getFrameContentSize(packed.data(), packed.size());
  if (size == ZSTD_CONTENTSIZE_UNKNOWN || size == ZSTD_CONTENTSIZE_ERROR || size == 0 ||
      ZSTD_findFrameCompressedSize(packed.data(), packed.size()) != packed.size())
    return badly_compressed("it is not one zstd frame that states its size");
  if (size > limits::message_bytes)
    return badly_compressed("it unpacks to more than " + format_size(limits::message_bytes));
  Buffer plain(size);
  const std::size_t done = ZSTD_decompress(plain.span().data(), size, packed.data(), packed.size());
  if (done != size) return badly_compressed(ZSTD_getErrorName(done));
  return std::move(plain).freeze();
}

}  // namespace

std::vector<OutgoingMessage> compress_messages(std::vector<OutgoingMessage> messages,
                                               const WireId& id, std::uint64_t link_rate) {
  const std::optional<int> level = level_for(link_rate);
  if (!level) return messages;
  // A pause waits for the message that has begun, so a run is at most a second's worth.
  const std::size_t bytes_max =
      link_rate == 0 ? run_bytes_max
                     : std::clamp<std::size_t>(link_rate, go::message_bytes_target, run_bytes_max);
  std::vector<OutgoingMessage> result;
  for (std::span<OutgoingMessage> rest = messages; !rest.empty();) {
    std::size_t count = 1;
    std::size_t size = rest.front().frame.size;
    const bool is_plain = rest.front().has_extensions;
    while (!is_plain && count < rest.size() && !rest[count].has_extensions &&
           size + rest[count].frame.size <= bytes_max)
      size += rest[count++].frame.size;
    const std::span<OutgoingMessage> run = rest.first(count);
    rest = rest.subspan(count);
    if (auto frame = is_plain ? std::nullopt : compress_run(run, size, id, *level)) {
      result.push_back(standing_for(run, *std::move(frame)));
    } else {
      std::ranges::move(run, std::back_inserter(result));
    }
  }
  return result;
}

bool is_compressed(const Message& message) {
  return std::ranges::any_of(message.responses,
                             [](const Response& one) { return find_packed(one).has_value(); });
}

Result<Message> decompress_message(const Message& message) {
  if (!message.requests.empty() || message.responses.size() != 1)
    return badly_compressed("it has more than its one response");
  const Response& outer = message.responses.front();
  const SharedBytes plain = TRY(decompress_bytes(find_packed(outer).value_or(ByteView())));
  Message whole;
  std::size_t wire_bytes_left = outer.wire_bytes;
  for (ByteView rest = plain.view(); !rest.empty();) {
    const std::uint64_t size = read_varint(rest).value_or(UINT64_MAX);
    if (size > rest.size()) return badly_compressed("it ends within a message");
    Message inner = TRY(decode_message(plain.share(take(rest, size))));
    if (!inner.requests.empty() || inner.responses.size() != 1 ||
        inner.responses.front().id != outer.id || !inner.responses.front().extensions.empty())
      return badly_compressed("it holds more than its request's entries and blocks");
    Response& response = whole.responses.emplace_back(std::move(inner.responses.front()));
    response.wire_bytes = rest.empty() ? wire_bytes_left : outer.wire_bytes * size / plain.size();
    wire_bytes_left -= response.wire_bytes;
  }
  return whole;
}

}  // namespace dagferry::graphsync
