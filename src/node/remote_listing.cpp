#include "node/remote_listing.hpp"

#include <unordered_map>
#include <unordered_set>

#include "base/text.hpp"
#include "node/entries.hpp"
#include "repo/reader.hpp"
#include "repo/spilling_set.hpp"

namespace dagferry::detail {
namespace {

// Each entry of the target, seen as UnixFS, and nothing under the entries.
constexpr std::string_view entries_selector = R"({"~":{"as":"unixfs",">":{"a":{">":{".":{}}}}}})";

// The repo's blocks, and in memory those that came early or may be needed again.
class ListingStore final : public storage::BlockKeeper {
 public:
  static constexpr std::size_t bytes_max = 256 << 20;

  explicit ListingStore(repo::Repo& repo) : reader_(repo, {}) {}

  Result<bool> keep(const ipld::Block& block) override {
    constexpr std::size_t entry_bytes = 256;
    if (blocks_.contains(block.cid())) return false;
    bytes_ += entry_bytes + block.data().size();
    if (bytes_ > bytes_max) {
      return fail(ErrorCode::limit, "over {} came ahead of the entry that is listed next",
                  format_size(bytes_max));
    }
    blocks_.emplace(block.cid(), block.copy());
    return true;
  }
  void close_files() override { reader_.close_files(); }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  Result<std::optional<storage::Found>> find_stored(const Cid& cid,
                                                    std::size_t /*read_up_to*/) override {
    if (const auto found = blocks_.find(cid); found != blocks_.end())
      return storage::Found::of(found->second);
    return reader_.find(
        cid, cid.codec() == ipld::codec::raw ? storage::read_never : storage::read_always);
  }

  repo::Reader reader_;
  std::unordered_map<Cid, ipld::Block> blocks_;
  std::size_t bytes_ = 0;
};

// It only plans, so the fetch takes the sizes of raw files from their links.
class Listing final : public storage::Destination, private storage::WalkSink {
 public:
  Listing(repo::Repo& repo, std::vector<std::string> path,
          std::function<void(const Entry&)> on_entry)
      : repo_(&repo), store_(repo), path_(std::move(path)), on_entry_(std::move(on_entry)) {}

  Result<storage::Earlier> open() override { return storage::Earlier{}; }
  storage::BlockKeeper& store() override { return store_; }
  std::unique_ptr<ipld::SeenSet> make_set() override {
    return std::make_unique<repo::SpillingSet>(*repo_);
  }
  Result<storage::WalkSink*> begin_walk(bool /*from_checkpoint*/,
                                        ipld::SeenSet& /*seen*/) override {
    visited_ = repeated_shards_ = 0;
    is_in_folder_ = false;
    shards_.clear();
    return static_cast<storage::WalkSink*>(this);
  }
  [[nodiscard]] bool is_planning() const override { return is_planning_; }
  Result<bool> give_up_planning() override { return std::exchange(is_planning_, false); }
  [[nodiscard]] bool save_is_due() const override { return false; }
  Result<void> save(ByteView /*checkpoint*/) override { return {}; }
  Result<void> close(ByteView /*checkpoint*/, bool /*walked_to_end*/) override { return {}; }

 private:
  // Blocks that were used are kept up to this much, for entries that have the same content.
  static constexpr std::size_t used_bytes_max = 16 << 20;
  // Only an empty shard can rightly occur twice. A few that each link to the next many times would
  // take for ever.
  static constexpr std::uint64_t repeated_shards_max = 1024;

  Result<bool> on_repeat(const ipld::Step& /*step*/) override { return true; }

  Result<void> on_block(const storage::Visit& visit) override {
    const ipld::Step& step = *visit.step;
    if (visit.fresh != nullptr && store_.bytes() < used_bytes_max) TRY(store_.keep(*visit.fresh));
    if (step.task && is_in_folder_ && !shards_.insert(step.cid).second &&
        ++repeated_shards_ > repeated_shards_max)
      return fail(ErrorCode::limit, "the folder repeats its shards too often");
    if (step.task || step.path_segments < path_.size()) return {};
    const bool lacks_data = !visit.found.data && step.cid.codec() == ipld::codec::dag_pb;
    const storage::Found block = lacks_data ? TRY(store_.load(step.cid)) : visit.found;
    if (step.path_segments > path_.size()) {
      emit(describe_entry(step.label, step.cid, block));
      return {};
    }
    const Entry top = describe_entry(path_.empty() ? "" : path_.back(), step.cid, block);
    // The selector would leave out the links that lie deeper within such a block.
    if (top.type == Entry::Type::other) {
      return fail(ErrorCode::unsupported,
                  "{} is not a file or a folder; to list its links, fetch it as a CAR first",
                  step.cid.to_string());
    }
    is_in_folder_ = top.type == Entry::Type::folder;
    if (top.type == Entry::Type::file || top.type == Entry::Type::symlink) emit(top);
    return {};
  }

  Result<void> on_gap(const ipld::Step& step) override {
    if (step.task || step.path_segments <= path_.size())
      return fail(ErrorCode::not_found, "block {} was not found", step.cid.to_string());
    emit({step.label, step.cid, Entry::Type::missing});
    return {};
  }

  // A walk that starts again meets the same entries.
  void emit(const Entry& entry) {
    if (visited_++ < emitted_) return;
    ++emitted_;
    on_entry_(entry);
  }

  repo::Repo* repo_;
  ListingStore store_;
  std::vector<std::string> path_;
  std::function<void(const Entry&)> on_entry_;
  bool is_planning_ = true;
  bool is_in_folder_ = false;
  std::unordered_set<Cid> shards_;
  std::uint64_t repeated_shards_ = 0;
  std::uint64_t visited_ = 0;
  std::uint64_t emitted_ = 0;
};

class NoBlocks final : public BlockStore {
 public:
  Result<std::optional<Bytes>> get(const Cid& /*cid*/) override { return std::nullopt; }
  Result<void> put(const Cid& /*cid*/, ByteView /*data*/) override { return {}; }
};

}  // namespace

GetRequest listing_request(const GetRequest& request) {
  GetRequest listing = request;
  listing.destination = {.store = std::make_shared<NoBlocks>()};
  listing.selector = entries_selector;
  listing.scope = Scope::all;
  listing.bytes.reset();
  listing.start.reset();
  listing.detached = false;
  return listing;
}

std::unique_ptr<storage::Destination> make_listing(repo::Repo& repo, const Target& target,
                                                   std::function<void(const Entry&)> on_entry) {
  return std::make_unique<Listing>(repo, target.path, std::move(on_entry));
}

}  // namespace dagferry::detail
