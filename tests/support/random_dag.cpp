#include "support/random_dag.hpp"

#include <deque>
#include <map>

#include "ipld/dag_cbor.hpp"
#include "ipld/dag_json.hpp"
#include "unixfs/shard.hpp"

namespace dagferry::test {
namespace {

using ipld::Value;

constexpr std::array names{"a", "b", "c", "dd", "ee", "fff", "0", "1", "2", "Links", "Hash"};
constexpr unsigned shard_width = 3;

}  // namespace

RandomDag::RandomDag(std::uint64_t seed) : random_(seed) {
  while (made_.size() < 12) root_ = make_block(4).cid;
  if (pick(3) != 0) return;
  // In an order that does not depend on the hash table's.
  for (const Cid& cid :
       first_occurrences(walk(*dag_, root_, ipld::Query::whole_dag(), 2000).cids)) {
    if (cid != root_ && pick(10) == 0) dag_->remove(cid);
  }
}

std::string RandomDag::name() { return names.at(pick(names.size())); }

unixfs::Built RandomDag::make_block(int depth) {
  if (depth < 4 && !made_.empty() && pick(5) == 0) return made_[pick(made_.size())];
  unixfs::Built built;
  const std::size_t kind = depth == 0 ? pick(2) : pick(8) + (depth == 4 ? 2 : 0);
  if (kind == 0) {
    built = {dag_->add_leaf(random_(), 8), 8};
  } else if (kind == 1) {
    built = make_file();
  } else if (kind < 5) {
    built = make_folder(depth);
  } else if (const Value value = make_value(depth, 2); kind == 5) {
    built.cid =
        dag_->add(to_bytes(as_bytes(ipld::dag_json::encode(value).value())), ipld::codec::dag_json);
  } else if (const Bytes bytes = ipld::dag_cbor::encode(value); kind == 6 && bytes.size() <= 128) {
    const ipld::Prefix inlined{.codec = ipld::codec::dag_cbor, .hash = ipld::hash::identity};
    built.cid = ipld::Block::hash(inlined, SharedBytes(bytes)).value().cid();
  } else {
    built.cid = dag_->add(value);
  }
  made_.push_back(built);
  return built;
}

unixfs::Built RandomDag::make_file() {
  std::string content(pick(40), 'x');
  for (char& c : content) c = static_cast<char>('x' + pick(2));
  const std::size_t chunk_bytes = 2 + pick(4);
  const std::size_t fanout = 2 + pick(3);
  return dag_->add_file(content, chunk_bytes, fanout, pick(2) == 0);
}

unixfs::Built RandomDag::make_folder(int depth) {
  std::vector<unixfs::Entry> entries;
  const bool sharded = pick(2) == 0;
  for (const char* entry : names) {
    if (pick(3) < (sharded ? 2U : 1U)) entries.push_back({entry, make_block(depth - 1)});
  }
  return sharded && !entries.empty() ? make_shard(entries, 0) : dag_->add_folder(entries);
}

// With a fanout of 8, so that a few names already need inner shards.
unixfs::Built RandomDag::make_shard(const std::vector<unixfs::Entry>& entries, unsigned used_bits) {
  std::map<std::size_t, std::vector<unixfs::Entry>> slots;
  for (const unixfs::Entry& entry : entries) {
    slots[unixfs::hash_slot(unixfs::hash_name(entry.name), used_bits, shard_width).value_or(0)]
        .push_back(entry);
  }
  std::deque<std::string> link_names;
  ipld::dag_pb::Node node;
  Bytes occupied{0};
  for (const auto& [slot, members] : slots) {
    occupied[0] |= 1U << slot;
    const bool alone = members.size() == 1;
    const unixfs::Built target =
        alone ? members[0].target : make_shard(members, used_bits + shard_width);
    link_names.push_back(std::to_string(slot) + (alone ? members[0].name : ""));
    node.links.push_back({target.cid, link_names.back(), target.total_size});
  }
  const Bytes data = unixfs::encode({.type = unixfs::Type::shard,
                                     .content = occupied,
                                     .hash_type = unixfs::murmur3_code,
                                     .fanout = 1U << shard_width});
  node.data = data;
  return {dag_->add(ipld::dag_pb::encode(node), ipld::codec::dag_pb), 1};
}

Value RandomDag::make_value(int depth, int nesting) {
  if (nesting == 0 || (nesting == 1 && pick(2) == 0)) {
    return pick(5) == 0 ? Value("text") : Value(make_block(depth - 1).cid);
  }
  ipld::List list;
  ipld::Map map;
  const bool is_list = pick(2) == 0;
  for (const char* key : names) {
    if (pick(4) != 0) continue;
    list.push_back(make_value(depth, nesting - 1));
    map.push_back({key, list.back()});
  }
  return is_list ? Value(list) : Value(map);
}

ipld::Query RandomDag::query() {
  if (pick(12) == 0) return ipld::Query::whole_dag();
  return ipld::Query::from_json(make_selector(5)).value();
}

std::string RandomDag::make_selector(int depth) {
  const std::size_t kind = depth == 0 ? pick(3) : 2 + pick(14);
  if (kind == 0) return R"({".":{}})";
  if (kind == 1) {
    const auto from = static_cast<int>(pick(30)) - 10;
    const int to = pick(3) == 0 ? -static_cast<int>(pick(10)) - 1
                                : std::max(from, 0) + static_cast<int>(pick(20));
    return fmt::format(R"({{"~":{{"as":"unixfs",">":{{".":{{"subset":{{"[":{},"]":{}}}}}}}}}}})",
                       from, to);
  }
  if (kind == 2) return R"({"R":{":>":{"a":{">":{"@":{}}}},"l":{"none":{}}}})";
  if (kind < 5) {
    const std::string limit = pick(3) == 0 ? R"("none":{})" : fmt::format(R"("depth":{})", pick(9));
    const std::string stop = pick(3) == 0 ? fmt::format(R"(,"!":{{"/":{{"/":"{}"}}}})",
                                                        made_[pick(made_.size())].cid.to_string())
                                          : "";
    const std::string sequence = make_step(R"({"@":{}})", depth);
    return fmt::format(R"({{"R":{{"l":{{{}}},":>":{}{}}}}})", limit, sequence, stop);
  }
  const std::string next = make_selector(depth - 1);
  if (kind >= 11) return make_step(next, depth);
  const char* view = pick(4) == 0 ? "unixfs-preload" : "unixfs";
  return fmt::format(R"({{"~":{{"as":"{}",">":{}}}}})", view,
                     pick(4) == 0 ? next : make_step(next, depth));
}

std::string RandomDag::make_step(const std::string& next, int depth) {
  const std::size_t kind = pick(10);
  if (kind < 4) return fmt::format(R"({{"a":{{">":{}}}}})", next);
  if (kind < 6) {
    std::string fields = fmt::format(R"("{}":{})", names.front(), next);
    for (const char* field : std::span(names).subspan(1)) {
      if (pick(2) == 0)
        fields += fmt::format(R"(,"{}":{})", field, pick(4) == 0 ? R"({".":{}})" : next);
    }
    return fields.size() > 4000 ? fmt::format(R"({{"f":{{"f>":{{"{}":{}}}}}}})", name(), next)
                                : fmt::format(R"({{"f":{{"f>":{{{}}}}}}})", fields);
  }
  const std::size_t start = pick(2);
  if (kind == 6) return fmt::format(R"({{"i":{{"i":{},">":{}}}}})", start, next);
  if (kind == 7)
    return fmt::format(R"({{"r":{{"^":{},"$":{},">":{}}}}})", start, start + 1 + pick(3), next);
  const std::string first = make_step(next, depth);
  return fmt::format(R"({{"|":[{},{}]}})", first, make_selector(depth / 2));
}

}  // namespace dagferry::test
