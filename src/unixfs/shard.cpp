#include "unixfs/shard.hpp"

#include <murmurhash.h>

#include <array>
#include <bit>

namespace dagferry::unixfs {
namespace {

constexpr std::uint64_t fanout_max = 1024;

}  // namespace

std::uint64_t hash_name(std::string_view name) {
  std::array<std::uint64_t, 2> hash{};
  lmmh_x64_128(name.data(), static_cast<unsigned>(name.size()), 0, hash.data());
  return hash[0];
}

std::optional<std::size_t> hash_slot(std::uint64_t hash, unsigned used, unsigned width) {
  if (used + width > 64) return std::nullopt;
  return hash << used >> (64 - width);
}

Result<Shard> Shard::open(const ipld::dag_pb::Node& node, const Data& data) {
  const auto invalid = [](std::string_view why) {
    return fail(ErrorCode::corrupt, "invalid directory shard: {}", why);
  };
  if (data.type != Type::shard) return invalid("it is another kind of node");
  if (data.hash_type != murmur3_code) return invalid("its hash is not murmur3");
  const std::uint64_t fanout = data.fanout.value_or(0);
  if (!std::has_single_bit(fanout) || fanout < 2 || fanout > fanout_max) {
    return invalid("its fanout is not a power of two up to 1024");
  }
  Shard shard;
  shard.node_ = &node;
  shard.occupied_ = data.content.value_or(ByteView());
  shard.width_ = static_cast<unsigned>(std::countr_zero(fanout));
  for (const ipld::dag_pb::Link& link : node.links) {
    if (link.name.value_or("").size() < shard.prefix_size()) return invalid("a name is too short");
  }
  return shard;
}

std::string_view Shard::entry_name(std::size_t link) const {
  return node_->links[link].name.value_or("").substr(prefix_size());
}

std::optional<std::size_t> Shard::link_in_slot(std::size_t slot) const {
  // The bit field is a big-endian number, often without its leading zeros.
  const auto is_occupied = [this](std::size_t bit) {
    if (bit / 8 >= occupied_.size()) return false;
    return (unsigned{occupied_[occupied_.size() - 1 - bit / 8]} >> (bit % 8) & 1U) != 0;
  };
  if (!is_occupied(slot)) return std::nullopt;
  std::size_t link = 0;
  for (std::size_t bit = 0; bit < slot; ++bit) link += is_occupied(bit) ? 1U : 0U;
  if (link >= node_->links.size()) return std::nullopt;
  return link;
}

}  // namespace dagferry::unixfs
