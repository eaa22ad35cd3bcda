#include "unixfs/path_guide.hpp"

#include "base/text.hpp"
#include "unixfs/shard.hpp"

namespace dagferry::unixfs {
namespace {

using Edges = std::span<const ipld::Edge>;
using Choice = std::optional<ipld::Turn>;

bool is_within(std::string_view path, std::string_view ancestor) {
  return !ancestor.empty() && path.starts_with(ancestor) &&
         (path.size() == ancestor.size() || path[ancestor.size()] == '/');
}

class PathGuide {
 public:
  PathGuide(std::string path, std::uint64_t offset) : path_(std::move(path)), offset_(offset) {}

  Result<Choice> operator()(const ipld::Step& step, ByteView block, Edges edges) {
    if (path_.empty() && (offset_ == 0 || edges.empty())) return std::nullopt;
    if (const Choice named = choose_by_label(edges)) return named;
    if (step.cid.codec() == ipld::codec::dag_pb && !edges.empty()) {
      const ipld::dag_pb::Node node = TRY(ipld::dag_pb::decode(block));
      const Data data = TRY(decode(node));
      const auto link = path_.empty() ? chunk_at_offset(data) : inner_shard(node, data);
      const auto edge = std::ranges::find(edges, link, &ipld::Edge::link_index);
      if (edge != edges.end()) return turn_to(edges, edge);
    }
    return fail(ErrorCode::invalid_argument,
                "the walk does not pass the starting point: block {} has no {}",
                step.cid.to_string(), path_.empty() ? "such offset" : quote(path_));
  }

 private:
  [[nodiscard]] Choice turn_to(Edges edges, Edges::iterator edge) const {
    return ipld::Turn{static_cast<std::size_t>(edge - edges.begin()),
                      path_.empty() && offset_ == 0};
  }

  Choice choose_by_label(Edges edges) {
    // A path that ends inside the block starts at the first link under it.
    const auto edge = std::ranges::find_if(edges, [this](const ipld::Edge& one) {
      return is_within(path_, one.label) || is_within(one.label, path_);
    });
    if (edge == edges.end()) return std::nullopt;
    path_.erase(0, edge->label.size() + 1);
    hash_bits_used_ = 0;
    return turn_to(edges, edge);
  }

  std::optional<std::size_t> inner_shard(const ipld::dag_pb::Node& node, const Data& data) {
    const auto shard = Shard::open(node, data);
    if (!shard) return std::nullopt;
    const std::uint64_t hash = hash_name(std::string_view(path_).substr(0, path_.find('/')));
    const auto slot = hash_slot(hash, hash_bits_used_, shard->width());
    hash_bits_used_ += shard->width();
    const auto link = slot ? shard->link_in_slot(*slot) : std::nullopt;
    return link && shard->entry_name(*link).empty() ? link : std::nullopt;
  }

  std::optional<std::size_t> chunk_at_offset(const Data& data) {
    offset_ -= std::min<std::uint64_t>(offset_, data.content.value_or(ByteView()).size());
    for (std::size_t at = 0; at < data.block_sizes.size(); ++at) {
      if (offset_ < data.block_sizes[at]) return at;
      offset_ -= data.block_sizes[at];
    }
    return std::nullopt;
  }

  // What is left of both.
  std::string path_;
  std::uint64_t offset_;
  unsigned hash_bits_used_ = 0;
};

}  // namespace

ipld::Guide guide_to(std::string path, std::uint64_t offset) {
  if (path.empty() && offset == 0) return nullptr;
  return PathGuide(std::move(path), offset);
}

}  // namespace dagferry::unixfs
