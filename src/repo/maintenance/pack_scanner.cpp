#include "repo/maintenance/pack_scanner.hpp"

#include "base/limits.hpp"
#include "base/varint.hpp"
#include "car/writer.hpp"

namespace dagferry::repo {
namespace {

constexpr std::size_t section_length_bytes_max = 4;
constexpr std::size_t pack_section_bytes_max =
    section_length_bytes_max + limits::cid_bytes + limits::block_bytes;

// `body` is a CID and its block, and lies within `window`. A pack has no identity CIDs, and any
// bytes at all could pass for one.
std::optional<ipld::Block> block_in(const SharedBytes& window, ByteView body) {
  const bool may_start_cid = !body.empty() && (body[0] == 1 || body[0] == ipld::hash::sha2_256);
  if (!may_start_cid) return std::nullopt;
  const Result<Cid> cid = ipld::read_cid(body);
  if (!cid || ipld::is_identity(*cid)) return std::nullopt;
  Result<ipld::Block> block = ipld::Block::verify(*cid, window.share(body));
  return block ? std::optional(*std::move(block)) : std::nullopt;
}

class PackScanner {
 public:
  PackScanner(const File& pack, std::uint64_t size, const OnSection& on_section)
      : pack_(&pack), size_(size), on_section_(&on_section) {}

  Result<std::uint64_t> run() {
    // Every pack has the same header, so damage there costs nothing.
    std::uint64_t sound_end = car::encode_header({}).size();
    for (std::uint64_t at = sound_end; at < size_;) {
      const ByteView start = TRY(bytes_from(at));
      ByteView rest = start;
      const std::uint64_t length = read_varint(rest).value_or(0);
      const auto block =
          length <= rest.size() ? block_in(window_, rest.first(length)) : std::nullopt;
      if (!block) {
        ++at;
        continue;
      }
      const std::uint64_t end = at + (start.size() - rest.size()) + length;
      TRY(rescue(sound_end, at));
      TRY((*on_section_)({*block, end - block->data().size()}));
      at = sound_end = end;
    }
    TRY(rescue(sound_end, size_));
    return unreadable_;
  }

 private:
  // As many bytes as the largest section has, unless the pack ends first.
  Result<ByteView> bytes_from(std::uint64_t at) {
    if (std::min(at + pack_section_bytes_max, size_) > window_at_ + window_.size()) {
      window_ = TRY(pack_->read_at(at, std::min(4 * pack_section_bytes_max, size_ - at)));
      window_at_ = at;
    }
    const ByteView rest = window_.view().subspan(at - window_at_);
    return rest.first(std::min(rest.size(), pack_section_bytes_max));
  }

  // The bytes between two sound sections may be one section with nothing wrong but its length.
  Result<void> rescue(std::uint64_t begin, std::uint64_t end) {
    if (begin >= end) return {};
    SharedBytes gap;
    if (end - begin <= pack_section_bytes_max) gap = TRY(pack_->read_at(begin, end - begin));
    for (std::size_t skip = 1; skip <= section_length_bytes_max && skip < gap.size(); ++skip) {
      if (const auto block = block_in(gap, gap.view().subspan(skip)))
        return (*on_section_)({*block, end - block->data().size()});
    }
    unreadable_ += end - begin;
    return {};
  }

  const File* pack_;
  std::uint64_t size_;
  const OnSection* on_section_;
  SharedBytes window_;
  std::uint64_t window_at_ = 0;
  std::uint64_t unreadable_ = 0;
};

}  // namespace

Result<std::uint64_t> scan_pack(const File& pack, const OnSection& on_section) {
  return PackScanner(pack, size_of(TRY(pack.status())), on_section).run();
}

}  // namespace dagferry::repo
