#include "unixfs/builder.hpp"

#include <deque>

#include "base/text.hpp"
#include "unixfs/shard.hpp"

namespace dagferry::unixfs {
namespace {

using ipld::dag_pb::Link;

constexpr unsigned shard_width = 8;
constexpr std::size_t shard_fanout = 1U << shard_width;

Bytes encode_node(std::vector<Link> links, const Data& data) {
  const Bytes encoded = encode(data);
  return ipld::dag_pb::encode({std::move(links), encoded});
}

ipld::Block::Unhashed unhashed_node(const Profile& profile, std::vector<Link> links,
                                    const Data& data) {
  return {{.version = profile.cid_version, .codec = ipld::codec::dag_pb},
          SharedBytes(encode_node(std::move(links), data))};
}

ipld::Block::Unhashed unhashed_leaf(const Profile& profile, const SharedBytes& chunk,
                                    const Attributes& attributes) {
  if (profile.raw_leaves) return {{}, chunk};
  Data data{.type = Type::file, .file_size = chunk.size(), .attributes = attributes};
  if (chunk.size() > 0) data.content = chunk.view();
  return unhashed_node(profile, {}, data);
}

Result<Built> build_node(const Profile& profile, std::vector<Link> links, const Data& data,
                         const BlockConsumer& consume) {
  std::uint64_t below = 0;
  for (const Link& link : links) below += link.total_size.value_or(0);
  auto [prefix, bytes] = unhashed_node(profile, std::move(links), data);
  const ipld::Block block = TRY(ipld::Block::hash(prefix, std::move(bytes)));
  TRY(consume(block, std::nullopt));
  return Built{block.cid(), below + block.data().size()};
}

Link link_to(const Built& target, std::string_view name) {
  return {target.cid, name, target.total_size};
}

}  // namespace

Result<Built> build_shard(const Profile& profile, std::span<const HashedEntry> entries,
                          unsigned used_bits, const Attributes& attributes,
                          const BlockConsumer& consume, ShardMemo<Built>* memo) {
  const auto slot_of = [&](const HashedEntry& one) {
    return hash_slot(one.hash, used_bits, shard_width);
  };
  std::deque<std::string> names;
  std::vector<Link> links;
  std::array<std::uint8_t, shard_fanout / 8> occupied{};
  while (!entries.empty()) {
    const auto slot = slot_of(entries.front());
    if (!slot) {
      return fail(ErrorCode::limit, "{} has the same hash as another name in its folder",
                  quote(entries.front().entry->name));
    }
    const std::span<const HashedEntry> together(
        entries.begin(), std::ranges::upper_bound(entries, slot, {}, slot_of));
    entries = entries.subspan(together.size());

    occupied.at(occupied.size() - 1 - *slot / 8) |= static_cast<std::uint8_t>(1U << (*slot % 8));
    std::string& name = names.emplace_back(fmt::format("{:02X}", *slot));
    Built target = together.front().entry->target;
    const std::uint64_t hash = together.front().hash;
    const unsigned inner_bits = used_bits + shard_width;
    if (together.size() == 1) {
      name += together.front().entry->name;
    } else if (const Built* known = memo != nullptr ? memo->find(hash, inner_bits) : nullptr) {
      target = *known;
    } else {
      target = TRY(build_shard(profile, together, inner_bits, {}, consume, memo));
      if (memo != nullptr) memo->add(hash, inner_bits, target);
    }
    links.push_back(link_to(target, name));
  }
  ByteView bit_field = occupied;
  while (!bit_field.empty() && bit_field.front() == 0) take(bit_field, 1);
  const Data data{.type = Type::shard,
                  .content = bit_field,
                  .hash_type = murmur3_code,
                  .fanout = shard_fanout,
                  .attributes = attributes};
  return build_node(profile, std::move(links), data, consume);
}

Result<Leaf> make_leaf(const Profile& profile, const SharedBytes& chunk,
                       const Attributes& attributes) {
  auto [prefix, bytes] = unhashed_leaf(profile, chunk, attributes);
  return Leaf{TRY(ipld::Block::hash(prefix, std::move(bytes))), chunk.size()};
}

Result<std::vector<Leaf>> make_leaves(const Profile& profile, std::span<const SharedBytes> chunks) {
  std::vector<ipld::Block::Unhashed> unhashed;
  unhashed.reserve(chunks.size());
  for (const SharedBytes& chunk : chunks) unhashed.push_back(unhashed_leaf(profile, chunk, {}));
  std::vector<Leaf> leaves;
  leaves.reserve(chunks.size());
  for (Result<ipld::Block>& block : ipld::Block::hash_each(std::move(unhashed))) {
    if (!block) return std::unexpected(block.error());
    leaves.push_back({*std::move(block), chunks[leaves.size()].size()});
  }
  return leaves;
}

std::size_t cut_chunks(const Profile& profile, const SharedBytes& bytes, bool reach_end,
                       std::vector<SharedBytes>& chunks) {
  ByteView rest = bytes.view();
  while (const std::size_t size = first_chunk_size(profile, rest, reach_end))
    chunks.push_back(bytes.share(take(rest, size)));
  return bytes.size() - rest.size();
}

Result<std::size_t> FileBuilder::add_chunks(const SharedBytes& bytes, bool reach_end) {
  std::vector<SharedBytes> chunks;
  if (last_chunk_) chunks.push_back(*last_chunk_);
  const std::size_t used = cut_chunks(profile_, bytes, reach_end, chunks);
  if (used == 0) return used;
  last_chunk_ = std::move(chunks.back());
  chunks.pop_back();
  for (const Leaf& leaf : TRY(make_leaves(profile_, chunks))) TRY(add_leaf(leaf));
  return used;
}

Result<void> FileBuilder::add_leaf(const Leaf& leaf) { return add_part(0, TRY(place(leaf))); }

Result<Built> FileBuilder::finish() && {
  const SharedBytes last = last_chunk_.value_or(SharedBytes());
  // A raw leaf cannot carry attributes, so it gets a parent that does.
  if (levels_.empty() && !(profile_.raw_leaves && attributes_.any())) {
    return TRY(place(TRY(make_leaf(profile_, last, attributes_)))).dag;
  }
  if (last_chunk_ || levels_.empty()) TRY(add_leaf(TRY(make_leaf(profile_, last))));
  if (levels_.size() == 1 && levels_[0].size() == 1 && !attributes_.any()) return levels_[0][0].dag;
  for (std::size_t level = 0; level + 1 < levels_.size(); ++level) {
    TRY(add_part(level + 1, TRY(build_parent(level, {}))));
  }
  return TRY(build_parent(levels_.size() - 1, attributes_)).dag;
}

Result<FileBuilder::Part> FileBuilder::place(const Leaf& leaf) {
  const std::uint64_t offset = std::exchange(offset_, offset_ + leaf.file_bytes);
  if (std::exchange(last_leaf_, leaf.block.cid()) != leaf.block.cid())
    TRY(consume_(leaf.block, profile_.raw_leaves ? std::optional(offset) : std::nullopt));
  return Part{{leaf.block.cid(), leaf.block.data().size()}, leaf.file_bytes};
}

Result<FileBuilder::Part> FileBuilder::build_parent(std::size_t level,
                                                    const Attributes& attributes) {
  Data data{.type = Type::file, .attributes = attributes};
  std::vector<Link> links;
  std::uint64_t file_bytes = 0;
  for (const Part& part : std::exchange(levels_[level], {})) {
    links.push_back(link_to(part.dag, ""));
    data.block_sizes.push_back(part.file_bytes);
    file_bytes += part.file_bytes;
  }
  data.file_size = file_bytes;
  return Part{TRY(build_node(profile_, std::move(links), data, consume_)), file_bytes};
}

Result<void> FileBuilder::add_part(std::size_t level, Part part) {
  if (level == levels_.size()) levels_.emplace_back();
  if (const std::vector<Part>& open = levels_[level];
      !open.empty() && is_node_full(profile_, open.size(), open.back().dag.cid)) {
    TRY(add_part(level + 1, TRY(build_parent(level, {}))));
  }
  levels_[level].push_back(std::move(part));
  return {};
}

Result<Built> build_directory(const Profile& profile, std::vector<Entry> entries,
                              const Attributes& attributes, const BlockConsumer& consume) {
  std::ranges::sort(entries, {}, &Entry::name);
  const Data data{.type = Type::directory, .attributes = attributes};
  std::vector<Link> links;
  std::size_t size = 0;
  for (const Entry& entry : entries) {
    links.push_back(link_to(entry.target, entry.name));
    size += entry.name.size() + entry.target.cid.bytes().size();
  }
  if (profile.measures_directory_block && size <= profile.directory_bytes_max) {
    size = encode_node(links, data).size();
  }
  if (size <= profile.directory_bytes_max)
    return build_node(profile, std::move(links), data, consume);

  std::vector<HashedEntry> hashed;
  hashed.reserve(entries.size());
  for (const Entry& entry : entries) hashed.push_back({hash_name(entry.name), &entry});
  std::ranges::sort(hashed, {}, &HashedEntry::hash);
  return build_shard(profile, hashed, 0, attributes, consume);
}

Result<Built> build_symlink(const Profile& profile, std::string_view target,
                            const Attributes& attributes, const BlockConsumer& consume) {
  const Data data{.type = Type::symlink, .content = as_bytes(target), .attributes = attributes};
  return build_node(profile, {}, data, consume);
}

}  // namespace dagferry::unixfs
