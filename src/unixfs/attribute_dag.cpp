#include "unixfs/attribute_dag.hpp"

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

struct EncodedEntry {
  std::string_view name;
  std::uint64_t hash;
  Bytes bytes;
};

Bytes begin_attribute_node(std::string_view key, std::size_t count) {
  Bytes out;
  cbor::begin_map(out, 1);
  cbor::write_text(out, key);
  cbor::begin_list(out, count);
  return out;
}

// `entries` agree in the first `used_bits` of their hashes.
Result<Cid> build_attribute_node(std::span<EncodedEntry> entries, unsigned used_bits,
                                 const BlockConsumer& consume) {
  if (entries.empty()) return Cid();
  std::size_t size = list_overhead_bytes_max;
  for (const EncodedEntry& entry : entries) size += entry.bytes.size();
  Bytes out;
  if (size <= (used_bits == 0 ? attribute_block_bytes_max : inner_block_bytes_max)) {
    std::ranges::sort(entries, {}, &EncodedEntry::name);
    out = begin_attribute_node(list_key, entries.size());
    for (const EncodedEntry& entry : entries) append(out, entry.bytes);
  } else {
    const auto slot_of = [used_bits](const EncodedEntry& entry) {
      return hash_slot(entry.hash, used_bits, attribute_slot_bits);
    };
    if (!slot_of(entries.front())) {
      return fail(ErrorCode::limit, "{} has the same hash as many other names in its folder",
                  quote(entries.front().name));
    }
    std::ranges::sort(entries, {}, &EncodedEntry::hash);
    out = begin_attribute_node(shard_key, attribute_slots);
    for (std::size_t slot = 0; slot < attribute_slots; ++slot) {
      const std::span<EncodedEntry> together(
          entries.begin(), std::ranges::upper_bound(entries, std::optional(slot), {}, slot_of));
      entries = entries.subspan(together.size());
      write_optional_link(
          out, TRY(build_attribute_node(together, used_bits + attribute_slot_bits, consume)));
    }
  }
  const ipld::Block block = TRY(ipld::Block::hash(attribute_prefix, SharedBytes(std::move(out))));
  TRY(consume(block, std::nullopt));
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

Result<Cid> build_folder_attributes(const std::vector<NamedAttributes>& entries,
                                    const BlockConsumer& consume) {
  std::vector<EncodedEntry> encoded;
  encoded.reserve(entries.size());
  for (const auto& [name, entry] : entries) {
    encoded.push_back({name, hash_name(name)});
    write_named_attributes(encoded.back().bytes, name, entry);
  }
  return build_attribute_node(encoded, 0, consume);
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

}  // namespace dagferry::unixfs
