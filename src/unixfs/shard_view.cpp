#include "unixfs/shard_view.hpp"

#include <bit>

#include "base/limits.hpp"
#include "ipld/select.hpp"
#include "unixfs/shard.hpp"

namespace dagferry::unixfs {
namespace {

using ipld::dag_pb::Node;

// Adds the edge to an entry of the directory, if the selector wants it.
Result<void> explore_entry(const Node& node, std::size_t at, std::string_view name,
                           const ipld::SelectorPtr& selector, ipld::Expansion& out) {
  const Cid& link = node.links[at].cid;
  out.selector_steps += selector->weight();
  TRY(ipld::check_selector_steps(out.selector_steps));
  ipld::SelectorPtr next = TRY(ipld::Selector::explore(selector, {.name = name, .link = &link}));
  if (!next) return {};
  const ipld::Segment segment{name};
  return out.add_selected({.cid = link,
                           .selector = std::move(next),
                           .label = ipld::format_path({&segment, 1}),
                           .link_index = static_cast<std::uint32_t>(at),
                           .segments = 1});
}

class ShardTask : public ipld::ViewTask, public std::enable_shared_from_this<ShardTask> {
 public:
  [[nodiscard]] Result<ipld::Expansion> expand(const Cid& /*cid*/, ByteView block) const final {
    const Node node = TRY(ipld::dag_pb::decode(block));
    ipld::Expansion out;
    TRY(visit(node, TRY(Shard::open(node, TRY(decode(node)))), out));
    return out;
  }

  virtual Result<void> visit(const Node& node, const Shard& shard, ipld::Expansion& out) const = 0;
};

// Goes through every shard, offering each entry to the selector, if there is one.
class Iterate final : public ShardTask {
 public:
  Iterate(ipld::SelectorPtr selector, bool cached)
      : selector_(std::move(selector)), cached_(cached) {}

  Result<void> visit(const Node& node, const Shard& shard, ipld::Expansion& out) const override {
    for (std::uint32_t at = 0; at < node.links.size(); ++at) {
      const std::string_view name = shard.entry_name(at);
      if (name.empty()) {
        out.edges.push_back({.cid = node.links[at].cid,
                             .task = shared_from_this(),
                             .link_index = at,
                             .on_gap = ipld::OnGap::fail_walk,
                             .cached = cached_});
      } else if (selector_) {
        TRY(explore_entry(node, at, name, selector_, out));
      }
    }
    return {};
  }

  // The offsets keep it clear of the selector's own, and of the small numbers in SeenDomain.
  [[nodiscard]] std::optional<std::uint64_t> fingerprint() const override {
    return (selector_ ? selector_->fingerprint() : 0) + (cached_ ? 0x200U : 0x100U);
  }

 private:
  ipld::SelectorPtr selector_;
  bool cached_;
};

// Goes down the shards that one name's hash leads through.
class Lookup final : public ShardTask {
 public:
  // Shards reached within the hash's first `cached_bits` were loaded by an earlier lookup.
  Lookup(ipld::SelectorPtr selector, std::string name, unsigned cached_bits, unsigned used_bits)
      : selector_(std::move(selector)),
        name_(std::move(name)),
        cached_bits_(cached_bits),
        used_bits_(used_bits) {}

  Result<void> visit(const Node& node, const Shard& shard, ipld::Expansion& out) const override {
    const auto slot = hash_slot(hash_name(name_), used_bits_, shard.width());
    const auto at = slot ? shard.link_in_slot(*slot) : std::nullopt;
    if (!at) return {};
    if (const std::string_view name = shard.entry_name(*at); !name.empty()) {
      return name == name_ ? explore_entry(node, *at, name, selector_, out) : Result<void>();
    }
    const unsigned used_bits = used_bits_ + shard.width();
    out.edges.push_back(
        {.cid = node.links[*at].cid,
         .task = std::make_shared<Lookup>(selector_, name_, cached_bits_, used_bits),
         .link_index = static_cast<std::uint32_t>(*at),
         .cached = used_bits <= cached_bits_});
    return {};
  }

 private:
  ipld::SelectorPtr selector_;
  std::string name_;
  unsigned cached_bits_;
  unsigned used_bits_;
};

// Go looks list positions up as decimal names.
Result<std::vector<std::string>> wanted_names(const ipld::Selector& selector) {
  std::vector<std::string> names;
  for (const ipld::Interest& interest : selector.interests()) {
    if (const auto* name = std::get_if<std::string_view>(&interest)) {
      names.emplace_back(*name);
      continue;
    }
    const auto range = std::get<ipld::IndexRange>(interest);
    for (std::int64_t index = range.start; index < range.end; ++index) {
      if (names.size() >= limits::selector_clauses) {
        return fail(ErrorCode::limit, "the selector looks up too many names in a directory");
      }
      names.push_back(std::to_string(index));
    }
  }
  return names;
}

}  // namespace

Result<ipld::Expansion> open_shard(const Node& node, const Data& data,
                                   const ipld::SelectorPtr& selector, bool preload) {
  const Shard shard = TRY(Shard::open(node, data));
  ipld::Expansion out;
  if (preload) TRY(std::make_shared<Iterate>(nullptr, false)->visit(node, shard, out));
  if (selector->wants_all_children()) {
    TRY(std::make_shared<Iterate>(selector, preload)->visit(node, shard, out));
    return out;
  }
  std::vector<std::uint64_t> earlier_hashes;
  for (std::string& name : TRY(wanted_names(*selector))) {
    const std::uint64_t hash = hash_name(name);
    int cached_bits = preload ? 64 : 0;
    for (const std::uint64_t earlier : earlier_hashes) {
      cached_bits = std::max(cached_bits, std::countl_zero(hash ^ earlier));
    }
    earlier_hashes.push_back(hash);
    const Lookup lookup(selector, std::move(name), static_cast<unsigned>(cached_bits), 0);
    TRY(lookup.visit(node, shard, out));
  }
  return out;
}

}  // namespace dagferry::unixfs
