#include "dagferry/diff.hpp"

#include "base/text.hpp"
#include "node/imports.hpp"
#include "node/remote_listing.hpp"
#include "node/versions/fetching.hpp"
#include "repo/output/transient_output.hpp"
#include "unixfs/tree_diff.hpp"

namespace dagferry {
namespace {

using Cids = std::unordered_set<Cid>;

// The repo's blocks, and in memory those that were fetched for a comparison.
class DiffStore final : public storage::BlockKeeper {
 public:
  explicit DiffStore(repo::Repo& repo) : reader_(repo, {}) {}

  Result<bool> keep(const ipld::Block& block) override {
    if (blocks_.contains(block.cid())) return false;
    bytes_ += bytes_of(block);
    if (bytes_ > bytes_max) {
      return fail(ErrorCode::limit, "the comparison needs over {} of blocks at once",
                  format_size(bytes_max));
    }
    blocks_.emplace(block.cid(), block.copy());
    return true;
  }
  void close_files() override { reader_.close_files(); }

  // Whether it has been read and has links, so that it may lead to a block that is wanted.
  [[nodiscard]] bool leads_on(const Cid& cid) const { return parents_.contains(cid); }
  // Leaves are needed only once, as a rule.
  void drop_leaves_if_due() {
    if (bytes_ < bytes_after_drop_ + bytes_max / 4) return;
    for (const Cid& leaf : std::exchange(read_leaves_, {}))
      bytes_ -= bytes_of(blocks_.extract(leaf).mapped());
    bytes_after_drop_ = bytes_;
  }

 private:
  static constexpr std::size_t bytes_max = 256 << 20;

  static std::size_t bytes_of(const ipld::Block& block) { return 256 + block.data().size(); }

  Result<std::optional<storage::Found>> find_stored(const Cid& cid,
                                                    std::size_t read_up_to) override {
    const auto held = blocks_.find(cid);
    Result<std::optional<storage::Found>> found =
        held != blocks_.end() ? storage::Found::of(held->second)
                              : storage::find_if_intact(reader_, cid, read_up_to);
    if (!found || !*found || read_up_to == storage::read_never || leads_on(cid)) return found;
    const bool has_links =
        cid.codec() == ipld::codec::dag_pb &&
        !ipld::dag_pb::decode((*found)->view()).value_or(ipld::dag_pb::Node()).links.empty();
    if (has_links) parents_.insert(cid);
    if (!has_links && held != blocks_.end()) read_leaves_.insert(cid);
    return found;
  }

  repo::Reader reader_;
  std::unordered_map<Cid, ipld::Block> blocks_;
  Cids parents_;
  Cids read_leaves_;
  std::size_t bytes_ = 0;
  std::size_t bytes_after_drop_ = 0;
};

// Takes a walk to the wanted blocks. It must come from the root, which is all that a grant names.
class WantedFilter final : public ipld::LinkFilter,
                           public std::enable_shared_from_this<WantedFilter> {
 public:
  WantedFilter(const DiffStore& store, Cids wanted) : store_(&store), wanted_(std::move(wanted)) {}

  void pass_on(const Cid& /*cid*/, ByteView /*block*/, std::span<ipld::Edge> links) const override {
    for (ipld::Edge& link : links) {
      link.is_excluded = !wanted_.contains(link.cid) && !store_->leads_on(link.cid) &&
                         !ipld::is_identity(link.cid);
      link.filter = shared_from_this();
    }
  }

 private:
  const DiffStore* store_;
  Cids wanted_;
};

// Puts a walk's blocks into the store, and notes the one that its path leads to.
class DiffOutput final : public repo::TransientOutput {
 public:
  DiffOutput(repo::Repo& repo, DiffStore& store, std::size_t path_segments, Cid& top)
      : TransientOutput(repo), store_(&store), path_segments_(path_segments), top_(&top) {}

  storage::BlockKeeper& store() override { return *store_; }

 private:
  Result<void> on_block(const storage::Visit& visit) override {
    const ipld::Step& step = *visit.step;
    if (top_->empty() && !step.task && step.path_segments == path_segments_) *top_ = step.cid;
    if (visit.fresh != nullptr) TRY(store_->keep(*visit.fresh));
    return {};
  }
  Result<void> on_gap(const ipld::Step& step) override {
    return fail(ErrorCode::not_found, "block {} was not found", step.cid.to_string());
  }

  DiffStore* store_;
  std::size_t path_segments_;
  Cid* top_;
};

class Comparison {
 public:
  Comparison(Node& node, const ExcludeOptions& exclude, const Watch& watch)
      : node_(&node), exclude_(&exclude), watch_(&watch), store_(core().repo()) {}

  Result<std::vector<Change>> run(const DiffSide& before, const DiffSide& after) {
    const IgnoreRules rules = TRY(IgnoreRules::of(exclude_->patterns));
    std::array<Side, 2> sides{TRY(open(before)), TRY(open(after))};
    const bool has_v0 = std::ranges::any_of(
        sides, [](const Side& one) { return !one.top.empty() && one.top.version() == 0; });
    // With the other side's profile, equal files have equal CIDs. Only their blocks tell `sync`.
    bool may_be_sync = !has_v0 && sides[0].path.empty() != sides[1].path.empty();
    TRY(hash_paths(sides, has_v0 ? Profile::unixfs_v0_2015 : Profile::unixfs_v1_2025));
    for (unixfs::TreeDiff trees(store_, {sides[0].top, sides[1].top}, rules);;) {
      const std::array<Cids, 2> wanted = TRY(trees.advance(watch_->stop));
      if (may_be_sync && trees.has_met_other_layout()) {
        may_be_sync = false;
        TRY(hash_paths(sides, Profile::sync));
        trees = unixfs::TreeDiff(store_, {sides[0].top, sides[1].top}, rules);
        continue;
      }
      if (wanted[0].empty() && wanted[1].empty()) return trees.take_changes();
      store_.drop_leaves_if_due();
      TRY(fetch(sides[0], wanted[0]));
      TRY(fetch(sides[1], wanted[1]));
    }
  }

 private:
  struct Side {
    std::filesystem::path path;
    GetRequest request;
    Cid top;
    repo::Leases::Turn hold;
  };

  detail::Core& core() { return detail::Core::of(*node_); }

  Result<Side> open(const DiffSide& given) {
    if (const auto* path = std::get_if<std::filesystem::path>(&given)) {
      if (path->empty()) return fail(ErrorCode::invalid_argument, "the path is empty");
      return Side{*path};
    }
    Side side{.request = detail::listing_request(std::get<GetRequest>(given))};
    side.request.selector.clear();
    side.request.target = TRY(node_->resolve_name(side.request, *watch_));
    if (side.request.target.path.empty()) side.top = side.request.target.root;
    if (side.top.empty()) TRY(walk(side, {}));
    if (!side.top.empty()) return side;
    return fail(ErrorCode::invalid_argument, "the path ends inside a block, and not at a link");
  }

  Result<void> hash_paths(std::array<Side, 2>& sides, Profile profile) {
    for (Side& side : sides) {
      if (side.path.empty()) continue;
      AddRequest request{.path = side.path, .options = {.profile = profile, .as_file = true}};
      request.options.exclude = *exclude_;
      repo::Import imported =
          TRY(repo::import(core().repo(), detail::import_spec(request, false), *watch_));
      // They would be reported as removed.
      if (imported.skipped.count > 0) {
        const SkippedEntry& first = imported.skipped.entries.front();
        return fail(ErrorCode::io, "cannot read {}: {}", quote((side.path / first.path).native()),
                    first.reason);
      }
      side.top = imported.share.roots.front().cid;
      side.hold = std::move(imported.hold);
    }
    return {};
  }

  Result<void> fetch(Side& side, const Cids& wanted) {
    if (wanted.empty()) return {};
    if (!side.path.empty()) {
      return fail(ErrorCode::source_changed, "{} changed while it was being compared",
                  quote(side.path.native()));
    }
    TRY(walk(side, wanted));
    for (const Cid& cid : wanted) {
      if (!TRY(store_.find(cid, storage::read_never)))
        return fail(ErrorCode::not_found, "block {} was not found", cid.to_string());
    }
    return {};
  }

  Result<void> walk(Side& side, const Cids& wanted) {
    const Outcome outcome = detail::run_fetch(
        core(), side.request, {.filter = std::make_shared<WantedFilter>(store_, wanted)},
        {.on_notice = watch_->on_notice, .stop = watch_->stop},
        std::make_unique<DiffOutput>(core().repo(), store_, side.request.target.path.size(),
                                     side.top));
    return outcome.error ? std::unexpected(*outcome.error) : Result<void>();
  }

  Node* node_;
  const ExcludeOptions* exclude_;
  const Watch* watch_;
  DiffStore store_;
};

}  // namespace

Result<std::vector<Change>> diff(Node& node, const DiffSide& before, const DiffSide& after,
                                 const ExcludeOptions& exclude, const Watch& watch) {
  return Comparison(node, exclude, watch).run(before, after);
}

}  // namespace dagferry
