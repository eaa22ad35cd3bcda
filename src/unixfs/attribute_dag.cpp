#include "unixfs/attribute_dag.hpp"

#include <unordered_set>

#include "base/text.hpp"
#include "ipld/cbor.hpp"
#include "unixfs/shard.hpp"

namespace dagferry::unixfs {
namespace {

namespace cbor = ipld::cbor;

constexpr std::size_t attribute_fields = 5;
constexpr std::size_t attribute_root_fields = 3;
constexpr unsigned attribute_slot_bits = 4;
constexpr std::size_t attribute_slots = 1U << attribute_slot_bits;
// Of the blocks under a shard: what one change costs, and what a look-up out of order reads.
constexpr std::size_t inner_block_bytes_max = 16 << 10;
// What a list takes beyond its entries.
constexpr std::size_t list_overhead_bytes_max = 16;
constexpr std::uint64_t mode_max = 07777;
constexpr std::uint64_t nanoseconds_max = 999'999'999;
constexpr std::string_view list_key = "entries";
constexpr std::string_view shard_key = "slots";

std::unexpected<Error> bad_attributes(std::string_view why) {
  return fail(ErrorCode::corrupt, "invalid block of modes and dates: {}", why);
}

void write_optional_link(Bytes& out, const Cid& link) {
  if (link.empty()) return cbor::write_null(out);
  cbor::write_link(out, link);
}

void write_optional_number(Bytes& out, std::optional<std::int64_t> number) {
  if (!number) return cbor::write_null(out);
  cbor::write_integer(out, ipld::Integer::of(*number));
}

void write_named_attributes(Bytes& out, std::string_view name, const EntryAttributes& entry) {
  const auto& [mode, mtime] = entry.attributes;
  cbor::begin_list(out, attribute_fields);
  cbor::write_bytes(out, as_bytes(name));
  write_optional_number(out, mode);
  write_optional_number(out, mtime ? std::optional(mtime->seconds) : std::nullopt);
  write_optional_number(out, mtime ? mtime->nanoseconds : 0);
  write_optional_link(out, entry.entries);
}

Result<Cid> read_optional_link(cbor::Reader& reader) {
  const cbor::Item item = TRY(reader.next());
  if (item.kind == cbor::Kind::null) return Cid();
  if (item.kind != cbor::Kind::link) return bad_attributes("a link is of another kind");
  Cid link = TRY(Cid::from_bytes(item.payload));
  if (attribute_prefix.with_digest(link.digest()) == link) return link;
  return bad_attributes("a link is not DAG-CBOR under SHA-256");
}

Result<std::optional<std::int64_t>> read_optional_number(cbor::Reader& reader) {
  const cbor::Item item = TRY(reader.next());
  if (item.kind == cbor::Kind::null) return std::nullopt;
  const auto number = ipld::Integer{item.negative, item.number}.to_int64();
  if (item.kind == cbor::Kind::integer && number) return number;
  return bad_attributes("a number is of another kind");
}

Result<std::string_view> read_entry_name(cbor::Reader& reader) {
  if (TRY(reader.expect(cbor::Kind::list)).number != attribute_fields)
    return bad_attributes("an entry has the wrong number of fields");
  return as_text(TRY(reader.expect(cbor::Kind::bytes)).payload);
}

// What follows the name.
Result<EntryAttributes> read_entry_fields(cbor::Reader& reader) {
  const auto mode = TRY(read_optional_number(reader));
  const auto seconds = TRY(read_optional_number(reader));
  const auto nanoseconds = static_cast<std::uint64_t>(TRY(reader.integer()));
  if (static_cast<std::uint64_t>(mode.value_or(0)) > mode_max || nanoseconds > nanoseconds_max)
    return bad_attributes("a mode or a time is out of range");
  EntryAttributes entry{.entries = TRY(read_optional_link(reader))};
  if (mode) entry.attributes.mode = static_cast<std::uint32_t>(*mode);
  if (seconds) entry.attributes.mtime = {*seconds, static_cast<std::uint32_t>(nanoseconds)};
  return entry;
}

Result<EntryAttributes> read_named_attributes(cbor::Reader& reader) {
  TRY(read_entry_name(reader));
  return read_entry_fields(reader);
}

Bytes begin_attribute_node(std::string_view key, std::size_t count) {
  Bytes out;
  cbor::begin_map(out, 1);
  cbor::write_text(out, key);
  cbor::begin_list(out, count);
  return out;
}

// Nothing if it would be larger than `bytes_max`.
std::optional<Bytes> encode_attribute_list(std::span<const HashedAttributes> entries,
                                           std::size_t bytes_max) {
  std::vector<std::pair<std::string_view, Bytes>> encoded;
  std::size_t size = list_overhead_bytes_max;
  for (const HashedAttributes& one : entries) {
    Bytes& bytes = encoded.emplace_back(*one.name, Bytes()).second;
    write_named_attributes(bytes, *one.name, *one.entry);
    size += bytes.size();
    if (size > bytes_max) return std::nullopt;
  }
  std::ranges::sort(encoded, {}, [](const auto& one) { return one.first; });
  Bytes out = begin_attribute_node(list_key, entries.size());
  for (const auto& [name, bytes] : encoded) append(out, bytes);
  return out;
}

// `entries` agree in the first `used_bits` of their hashes.
Result<Cid> build_attribute_node(std::span<const HashedAttributes> entries, unsigned used_bits,
                                 std::size_t list_bytes_max, const BlockConsumer& consume,
                                 ShardMemo<Cid>& memo) {
  if (entries.empty()) return Cid();
  const std::uint64_t hash = entries.front().hash;
  if (const Cid* known = used_bits > 0 ? memo.find(hash, used_bits) : nullptr) return *known;

  std::optional<Bytes> out = encode_attribute_list(entries, list_bytes_max);
  if (!out) {
    const auto slot_of = [used_bits](const HashedAttributes& entry) {
      return hash_slot(entry.hash, used_bits, attribute_slot_bits);
    };
    if (!slot_of(entries.front())) {
      return fail(ErrorCode::limit, "{} has the same hash as many other names in its folder",
                  quote(*entries.front().name));
    }
    out = begin_attribute_node(shard_key, attribute_slots);
    for (std::size_t slot = 0; slot < attribute_slots; ++slot) {
      const std::span<const HashedAttributes> together(
          entries.begin(), std::ranges::upper_bound(entries, std::optional(slot), {}, slot_of));
      entries = entries.subspan(together.size());
      write_optional_link(*out, TRY(build_attribute_node(together, used_bits + attribute_slot_bits,
                                                         inner_block_bytes_max, consume, memo)));
    }
  }
  const ipld::Block block = TRY(ipld::Block::hash(attribute_prefix, SharedBytes(*std::move(out))));
  TRY(consume(block, std::nullopt));
  if (used_bits > 0) memo.add(hash, used_bits, block.cid());
  return block.cid();
}

}  // namespace

Result<AttributeRoot> AttributeRoot::decode(ByteView block) {
  cbor::Reader reader(block);
  if (TRY(reader.expect(cbor::Kind::list)).number != attribute_root_fields)
    return bad_attributes("the root has the wrong number of fields");
  AttributeRoot root{TRY(Cid::from_bytes(TRY(reader.expect(cbor::Kind::bytes)).payload))};
  for (std::uint64_t left = TRY(reader.expect(cbor::Kind::list)).number; left > 0; --left)
    root.path.emplace_back(as_text(TRY(reader.expect(cbor::Kind::bytes)).payload));
  root.entry = TRY(read_named_attributes(reader));
  TRY(reader.finish());
  return root;
}

// The tree is not a link, so that a walk of the attributes stays out of it.
Result<ipld::Block> AttributeRoot::to_block() const {
  Bytes out;
  cbor::begin_list(out, attribute_root_fields);
  cbor::write_bytes(out, tree.bytes());
  cbor::begin_list(out, path.size());
  for (const std::string& name : path) cbor::write_bytes(out, as_bytes(name));
  write_named_attributes(out, "", entry);
  return ipld::Block::hash(attribute_prefix, SharedBytes(std::move(out)));
}

Result<std::vector<Cid>> attribute_links(ByteView block) {
  return TRY(FolderAttributes::Node::decode({nullptr, block})).links;
}

Result<Cid> build_folder_attributes(std::span<const HashedAttributes> entries,
                                    const Profile& profile, const BlockConsumer& consume,
                                    ShardMemo<Cid>& memo) {
  const std::size_t list_bytes_max =
      std::min(attribute_block_bytes_max, profile.directory_bytes_max / 2);
  return build_attribute_node(entries, 0, list_bytes_max, consume, memo);
}

Result<EntryAttributes> read_top_attributes(storage::BlockSource& store,
                                            const Cid& attribute_root) {
  return TRY(AttributeRoot::decode(TRY(store.load(attribute_root)).view())).entry;
}

Result<FolderAttributes::Node> FolderAttributes::Node::decode(SharedBytes block) {
  Node node{.block = std::move(block)};
  cbor::Reader reader(node.block.view());
  if (TRY(reader.expect(cbor::Kind::map)).number != 1) return bad_attributes("it has other keys");
  const std::string_view key = TRY(reader.text());
  const std::uint64_t count = TRY(reader.expect(cbor::Kind::list)).number;
  if (key == shard_key && count == attribute_slots) {
    while (node.slots.size() < count) node.slots.push_back(TRY(read_optional_link(reader)));
    std::ranges::remove_copy(node.slots, std::back_inserter(node.links), Cid());
  } else if (key == list_key) {
    for (std::string_view last; node.entries.size() < count;) {
      node.entries.push_back(reader.rest());
      const std::string_view name = TRY(read_entry_name(reader));
      if (name <= std::exchange(last, name)) return bad_attributes("its names are out of order");
      node.names.push_back(name);
      if (Cid link = TRY(read_entry_fields(reader)).entries; !link.empty())
        node.links.push_back(std::move(link));
    }
  } else {
    return bad_attributes("it is neither a list nor a shard");
  }
  TRY(reader.finish());
  return node;
}

Result<FolderAttributes> FolderAttributes::load(storage::BlockSource& store, const Cid& entries) {
  FolderAttributes folder;
  folder.store_ = &store;
  if (!entries.empty()) TRY(folder.descend_to(entries));
  return folder;
}

Result<void> FolderAttributes::descend_to(const Cid& cid) {
  const storage::Found found = TRY(store_->load(cid));
  if (found.size > (path_.empty() ? attribute_block_bytes_max : inner_block_bytes_max))
    return bad_attributes("it is too large");
  // A copy, since a block may share a much larger buffer.
  path_.push_back(TRY(Node::decode(SharedBytes(to_bytes(found.view())))));
  path_.back().cid = cid;
  return {};
}

Result<EntryAttributes> FolderAttributes::find(std::string_view name) {
  if (path_.empty()) return {};
  unsigned depth = 0;
  for (; !path_[depth].slots.empty(); ++depth) {
    const auto slot = hash_slot(hash_name(name), depth * attribute_slot_bits, attribute_slot_bits);
    if (!slot) return bad_attributes("its shards are nested too deeply");
    const Cid next = path_[depth].slots[*slot];
    if (next.empty()) return {};
    if (depth + 1 < path_.size() && path_[depth + 1].cid == next) continue;
    path_.resize(depth + 1);
    TRY(descend_to(next));
  }
  const Node& list = path_[depth];
  const auto found = std::ranges::lower_bound(list.names, name);
  if (found == list.names.end() || *found != name) return {};
  cbor::Reader reader(list.entries[static_cast<std::size_t>(found - list.names.begin())]);
  return read_named_attributes(reader);
}

// Level by level, so that a block which both have is met on both sides at once.
Result<FolderAttributes::Names> FolderAttributes::differing(storage::BlockSource& store,
                                                            const Cid& a, const Cid& b) {
  // An entry that both have is added once and taken out once.
  std::set<std::pair<std::string, std::string>> unmatched;
  std::array<std::unordered_set<Cid>, 2> level{{{a}, {b}}};
  while (!level[0].empty() || !level[1].empty()) {
    std::array<std::unordered_set<Cid>, 2> next;
    for (std::size_t side = 0; side < level.size(); ++side) {
      for (const Cid& cid : level.at(side)) {
        if (cid.empty() || level.at(1 - side).contains(cid)) continue;
        const Node node = TRY(Node::decode(TRY(store.load(cid)).data.value_or(SharedBytes())));
        next.at(side).insert(node.slots.begin(), node.slots.end());
        for (std::size_t at = 0; at < node.names.size(); ++at) {
          const ByteView rest = node.entries[at];
          const std::size_t after = at + 1 < node.names.size() ? node.entries[at + 1].size() : 0;
          const auto [place, is_new] =
              unmatched.emplace(node.names[at], as_text(rest.first(rest.size() - after)));
          if (!is_new) unmatched.erase(place);
        }
      }
    }
    level = std::move(next);
  }
  Names names;
  for (const auto& [name, encoded] : unmatched) names.insert(name);
  return names;
}

}  // namespace dagferry::unixfs
