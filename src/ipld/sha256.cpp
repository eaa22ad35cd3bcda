#include "ipld/sha256.hpp"

#include <utility>

namespace dagferry::ipld {
namespace {

constexpr std::size_t step_bytes = Sha256Kernel::step_bytes;
constexpr std::size_t large_blocks_max = 8;

// One message that is being hashed: first its whole steps, and then the rest with its padding.
class Hashing {
 public:
  void begin(ByteView message, Sha256& digest) {
    digest_ = &digest;
    const std::size_t whole = message.size() / step_bytes * step_bytes;
    const ByteView rest = message.subspan(whole);
    const auto bits = big_endian_word(std::uint64_t{message.size()} * 8);
    padded_ = {};
    copy_bytes(rest, padded_);
    padded_.at(rest.size()) = 0x80;
    const MutableBytes tail = MutableBytes(padded_).first(
        (rest.size() + bits.size()) / step_bytes * step_bytes + step_bytes);
    copy_bytes(bits, tail.last(bits.size()));
    tail_ = tail;
    lane = {.input = message.first(whole)};
    go_on();
  }

  // After the lane has used input. False once the digest is written.
  bool go_on() {
    if (lane.input.empty()) lane.input = std::exchange(tail_, {});
    if (!lane.input.empty()) return true;
    for (std::size_t at = 0; at < lane.state.size(); at += 2) {
      copy_bytes(big_endian_word(std::uint64_t{lane.state.at(at)} << 32U | lane.state.at(at + 1)),
                 MutableBytes(*digest_).subspan(4 * at));
    }
    return false;
  }

  Sha256Kernel::Lane lane;

 private:
  Sha256* digest_ = nullptr;
  std::array<std::uint8_t, 2 * step_bytes> padded_{};
  ByteView tail_;
};

}  // namespace

// A lane takes the next message as soon as its own has ended. When too few are left for a kernel,
// a narrower one goes on with them.
std::vector<Sha256> sha256_each(std::span<const ByteView> messages,
                                std::span<const Sha256Kernel> kernels) {
  if (messages.size() == 1) return {sha256(messages.front())};
  std::vector<Sha256> digests(messages.size());
  std::array<Hashing, Sha256Kernel::lanes_max> all;
  std::array<Hashing*, Sha256Kernel::lanes_max> order{};
  std::ranges::transform(all, order.begin(), [](Hashing& one) { return &one; });
  std::size_t busy = 0;
  for (std::size_t next = 0; next < messages.size() || busy > 0;) {
    for (; busy < kernels.front().lanes && next < messages.size(); ++next)
      order.at(busy++)->begin(messages[next], digests[next]);
    const Sha256Kernel& kernel = *std::ranges::find_if(
        kernels, [busy](const Sha256Kernel& one) { return one.lanes_worth_using <= busy; });
    const std::size_t used = std::min(busy, kernel.lanes);

    // A spare lane repeats the first, and writes the same result.
    Sha256Kernel::Lanes lanes{};
    std::size_t bytes = SIZE_MAX;
    for (std::size_t at = 0; at < kernel.lanes; ++at) {
      lanes.at(at) = &order.at(at < used ? at : 0)->lane;
      bytes = std::min(bytes, lanes.at(at)->input.size());
    }
    kernel.run(lanes, bytes);
    for (std::size_t at = used; at-- > 0;) {
      take(order.at(at)->lane.input, bytes);
      if (!order.at(at)->go_on()) std::swap(order.at(at), order.at(--busy));
    }
  }
  return digests;
}

std::size_t large_blocks_per_hashing() {
  return std::ranges::find_if(best_sha256_kernels(),
                              [](const Sha256Kernel& one) { return one.lanes <= large_blocks_max; })
      ->lanes;
}

}  // namespace dagferry::ipld
