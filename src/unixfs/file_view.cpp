#include "unixfs/file_view.hpp"

#include "base/numbers.hpp"

namespace dagferry::unixfs {
namespace {

using ipld::dag_pb::Node;

// Go takes a raw chunk's size from its link, and any other's from the file's list.
Result<std::uint64_t> child_size(const Node& node, const Data& data, std::size_t at) {
  const ipld::dag_pb::Link& link = node.links[at];
  if (link.cid.codec() == ipld::codec::raw && link.total_size) return *link.total_size;
  if (at >= data.block_sizes.size()) {
    return fail(ErrorCode::corrupt, "invalid UnixFS file: a chunk has no size");
  }
  if (link.cid.codec() == ipld::codec::dag_pb) return data.block_sizes[at];
  // A leaf in another codec cannot hold more than its own encoding.
  return std::min(data.block_sizes[at], link.total_size.value_or(count_max));
}

Result<void> read_range(const Node& node, const Data& data, ipld::Match range, ipld::OnGap on_gap,
                        ipld::Expansion& out);

class ReadTask final : public ipld::ViewTask {
 public:
  ReadTask(ipld::Match range, std::uint64_t size, ipld::OnGap on_gap)
      : range_(range), is_whole_(range.from == 0 && range.to >= size), on_gap_(on_gap) {}

  [[nodiscard]] Result<ipld::Expansion> expand(const Cid& cid, ByteView block) const override {
    ipld::Expansion out;
    if (cid.codec() != ipld::codec::dag_pb) return out;
    const Node node = TRY(ipld::dag_pb::decode(block));
    if (!node.links.empty()) TRY(read_range(node, TRY(decode(node)), range_, on_gap_, out));
    return out;
  }

  // A range cuts at most two of a node's children, so only those that it covers can multiply.
  [[nodiscard]] std::optional<std::uint64_t> fingerprint() const override {
    if (!is_whole_) return std::nullopt;
    return ipld::seen_file_part;
  }

 private:
  ipld::Match range_;
  bool is_whole_;
  ipld::OnGap on_gap_;
};

Result<void> read_range(const Node& node, const Data& data, ipld::Match range, ipld::OnGap on_gap,
                        ipld::Expansion& out) {
  std::uint64_t start = 0;
  for (std::uint32_t at = 0; at < node.links.size() && start < range.to; ++at) {
    const std::uint64_t end = saturating_add(start, TRY(child_size(node, data, at)));
    if (range.from < end) {
      const ipld::Match within{range.from - std::min(range.from, start), range.to - start};
      out.edges.push_back({.cid = node.links[at].cid,
                           .task = std::make_shared<ReadTask>(within, end - start, on_gap),
                           .claimed_bytes = end - start,
                           .link_index = at,
                           .on_gap = on_gap});
    }
    start = end;
  }
  return {};
}

Result<std::uint64_t> file_length(const Node& node, const Data& data) {
  if (data.file_size) return *data.file_size;
  std::uint64_t length = 0;
  for (std::size_t at = 0; at < node.links.size(); ++at) {
    length = saturating_add(length, TRY(child_size(node, data, at)));
  }
  return length;
}

}  // namespace

Result<ipld::Expansion> open_file(const Node& node, const Data& data,
                                  const ipld::Selector& selector, bool preload) {
  ipld::Expansion out;
  // Go keeps nothing of a preloaded file, so a match reads it a second time.
  if (preload) TRY(read_range(node, data, {}, ipld::OnGap::fail_walk, out));
  const auto range = selector.match(TRY(file_length(node, data)));
  if (range && range->from < range->to) {
    TRY(read_range(node, data, *range, ipld::OnGap::end_file_read, out));
  }
  return out;
}

}  // namespace dagferry::unixfs
