#include "support/dag.hpp"

#include <sodium.h>

#include <fstream>
#include <unordered_set>

#include "car/reader.hpp"
#include "car/writer.hpp"
#include "ipld/dag_cbor.hpp"
#include "unixfs/shard.hpp"
#include "unixfs/views.hpp"

namespace dagferry::test {
namespace {

using ipld::Value;

// Noise, so that a DAG's size is also what crosses a link.
Bytes seeded(std::uint64_t seed, std::size_t size) {
  Bytes bytes;
  append_big_endian(bytes, seed, 8);
  bytes.resize(std::max<std::size_t>(size, 8));
  std::array<std::uint8_t, randombytes_SEEDBYTES> key{};
  copy_bytes(ByteView(bytes).first(8), key);
  const MutableBytes rest = MutableBytes(bytes).subspan(8);
  if (sodium_init() < 0) throw std::runtime_error("libsodium cannot start");
  if (!rest.empty()) randombytes_buf_deterministic(rest.data(), rest.size(), key.data());
  return bytes;
}

}  // namespace

Result<std::optional<Bytes>> Dag::get(const Cid& cid) {
  const std::scoped_lock lock(mutex_);
  ++reads_;
  if (ipld::is_identity(cid)) return to_bytes(cid.digest());
  const auto found = blocks_.find(cid);
  if (found == blocks_.end()) return std::nullopt;
  return found->second;
}

Result<void> Dag::put(const Cid& cid, ByteView data) {
  const std::scoped_lock lock(mutex_);
  blocks_[cid] = to_bytes(data);
  return {};
}

Cid Dag::add(Bytes data, std::uint64_t codec) {
  const ipld::Block block =
      ipld::Block::hash({.codec = codec}, SharedBytes(std::move(data))).value();
  put(block.cid(), block.data().view()).value();
  return block.cid();
}

Cid Dag::add(const Value& value) {
  return add(ipld::dag_cbor::encode(value), ipld::codec::dag_cbor);
}

Cid Dag::add_leaf(std::uint64_t seed, std::size_t size) { return add(seeded(seed, size)); }

Cid Dag::add_tree(std::size_t leaves, std::size_t leaf_bytes, std::size_t fanout,
                  std::uint64_t seed) {
  ipld::List level;
  for (std::size_t at = 0; at < leaves; ++at) {
    level.emplace_back(add(Value(seeded((seed << 32U) + at, leaf_bytes))));
  }
  do {
    ipld::List parents;
    for (std::size_t at = 0; at < level.size(); at += fanout) {
      const auto children = std::span(level).subspan(at, std::min(fanout, level.size() - at));
      parents.emplace_back(add(Value(ipld::List(children.begin(), children.end()))));
    }
    level = std::move(parents);
  } while (level.size() > 1);
  return *level.front().as<Cid>();
}

Cid Dag::add_chain(std::size_t length, bool side_leaves) {
  Cid head = add(Value("genesis"));
  for (std::size_t at = 1; at < length; ++at) {
    ipld::Map block{{"prev", Value(head)}};
    if (side_leaves) block.push_back({"state", Value(add_leaf(at, 16))});
    head = add(Value(std::move(block)));
  }
  return head;
}

unixfs::BlockConsumer Dag::consumer() {
  return [this](const ipld::Block& block, auto) { return put(block.cid(), block.data().view()); };
}

unixfs::Built Dag::add_file(std::string_view content, std::size_t chunk_bytes, std::size_t fanout,
                            bool raw_leaves) {
  unixfs::FileBuilder builder({"test", 1, chunk_bytes, fanout, raw_leaves, true}, {}, consumer());
  for (ByteView rest = as_bytes(content); !rest.empty();) {
    builder.add_chunks(SharedBytes(to_bytes(take(rest, chunk_bytes))), true).value();
  }
  return std::move(builder).finish().value();
}

unixfs::Built Dag::add_folder(std::vector<unixfs::Entry> entries) {
  return unixfs::build_directory(unixfs::profile_v1, std::move(entries), {}, consumer()).value();
}

void Dag::remove(const Cid& cid) {
  const std::scoped_lock lock(mutex_);
  blocks_.erase(cid);
}

void Dag::copy_from(Dag& other, std::span<const Cid> cids) {
  for (const Cid& cid : cids) {
    if (const auto data = other.get(cid).value()) put(cid, *data).value();
  }
}

bool Dag::has(const Cid& cid) {
  const std::scoped_lock lock(mutex_);
  return blocks_.contains(cid);
}

std::size_t Dag::size() {
  const std::scoped_lock lock(mutex_);
  return blocks_.size();
}

std::vector<Cid> Dag::cids() {
  const std::scoped_lock lock(mutex_);
  std::vector<Cid> all;
  all.reserve(blocks_.size());
  for (const auto& block : blocks_) all.push_back(block.first);
  return all;
}

std::size_t Dag::reads() {
  const std::scoped_lock lock(mutex_);
  return reads_;
}

void Dag::write_car(const std::filesystem::path& path, const Cid& root) {
  const std::scoped_lock lock(mutex_);
  std::ofstream file(path, std::ios::binary);
  file << as_text(car::encode_header({&root, 1}));
  for (const auto& [cid, data] : blocks_) {
    file << as_text(car::encode_section_head(cid, data.size())) << as_text(data);
  }
}

Loads walk(Dag& dag, ipld::Walker& walker, std::size_t loads_max) {
  Loads loads;
  while (!loads.failed && walker.step() != nullptr &&
         (loads.cids.size() < loads_max || walker.step()->replayed)) {
    const ipld::Step& step = *walker.step();
    if (step.repeat) {
      loads.failed = !walker.skip_repeat();
      continue;
    }
    const auto block = dag.get(step.cid).value();
    if (!step.replayed && !(step.cached && block)) loads.cids.push_back(step.cid);
    loads.failed = block ? !walker.supply(*block) : step.depth == 0 || !walker.skip_missing();
  }
  return loads;
}

Loads walk(Dag& dag, const Cid& root, const ipld::Query& query, std::size_t loads_max) {
  ipld::Walker walker(root, query.selector, unixfs::views());
  return walk(dag, walker, loads_max);
}

std::vector<Cid> first_occurrences(std::span<const Cid> cids) {
  std::unordered_set<Cid> seen;
  std::vector<Cid> firsts;
  std::ranges::copy_if(cids, std::back_inserter(firsts),
                       [&](const Cid& cid) { return seen.insert(cid).second; });
  return firsts;
}

namespace {

Result<ipld::dag_pb::Link> link_from_value(const ipld::Value& value) {
  const auto* fields = value.as<ipld::Map>();
  if (fields == nullptr) return fail(ErrorCode::corrupt, "a link is not a map");
  ipld::dag_pb::Link link;
  for (const auto& [key, field] : *fields) {
    const auto* size = field.as<ipld::Integer>();
    if (key == "Hash" && field.as<Cid>() != nullptr) {
      link.cid = *field.as<Cid>();
    } else if (key == "Name" && field.as<std::string>() != nullptr) {
      link.name = *field.as<std::string>();
    } else if (key == "Tsize" && size != nullptr && !size->negative) {
      link.total_size = size->argument;
    } else {
      return fail(ErrorCode::corrupt, "a link has an unknown field, or one of the wrong kind");
    }
  }
  if (link.cid.empty()) return fail(ErrorCode::corrupt, "a link has no hash");
  return link;
}

}  // namespace

Result<Bytes> encode_dag_pb(const ipld::Value& value) {
  const ipld::Value* links = value.find("Links");
  if (links == nullptr || links->as<ipld::List>() == nullptr)
    return fail(ErrorCode::corrupt, "Links must be a list");
  ipld::dag_pb::Node node;
  if (const ipld::Value* data = value.find("Data");
      data != nullptr && data->as<Bytes>() != nullptr) {
    node.data = *data->as<Bytes>();
  }
  if (value.as<ipld::Map>()->size() != (node.data ? 2 : 1)) {
    return fail(ErrorCode::corrupt, "a node has an unknown field, or one of the wrong kind");
  }
  for (const ipld::Value& link : *links->as<ipld::List>())
    node.links.push_back(TRY(link_from_value(link)));
  const auto name = [](const auto& link) { return link.name.value_or(""); };
  if (!std::ranges::is_sorted(node.links, {}, name))
    return fail(ErrorCode::corrupt, "links are not sorted by name");
  return ipld::dag_pb::encode(node);
}

Result<Cid> build_folder_attributes(const std::vector<NamedAttributes>& entries,
                                    const unixfs::BlockConsumer& consume) {
  std::vector<unixfs::HashedAttributes> hashed;
  hashed.reserve(entries.size());
  for (const auto& [name, entry] : entries)
    hashed.push_back({unixfs::hash_name(name), &name, &entry});
  std::ranges::sort(hashed, {}, &unixfs::HashedAttributes::hash);
  unixfs::ShardMemo<Cid> memo;
  return unixfs::build_folder_attributes(hashed, unixfs::profile_v1, consume, memo);
}

Result<CarContent> read_car(ByteView bytes, Dag* into) {
  car::Reader reader = TRY(car::Reader::open([&bytes](MutableBytes out) -> Result<std::size_t> {
    const ByteView part = take(bytes, out.size());
    copy_bytes(part, out);
    return part.size();
  }));
  CarContent content{reader.roots()};
  while (const auto section = TRY(reader.next())) {
    content.cids.push_back(section->block.cid());
    if (into != nullptr) TRY(into->put(section->block.cid(), section->block.data().view()));
  }
  return content;
}

}  // namespace dagferry::test
