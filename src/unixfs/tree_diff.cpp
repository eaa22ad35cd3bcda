#include "unixfs/tree_diff.hpp"

#include <climits>
#include <ranges>

#include "base/numbers.hpp"
#include "unixfs/folder_links.hpp"

namespace dagferry::unixfs {
namespace {

// Of file data, in one call to advance().
constexpr std::uint64_t wanted_bytes_max = 32 << 20;

// One block of a tree.
struct DiffBlock {
  ipld::dag_pb::Node node;
  Data data;

  static Result<DiffBlock> from(const Cid& cid, ByteView bytes) {
    if (cid.codec() == ipld::codec::raw) return DiffBlock{.data = {.content = bytes}};
    DiffBlock block;
    if (cid.codec() == ipld::codec::dag_pb) block.node = TRY(ipld::dag_pb::decode(bytes));
    if (!block.node.data)
      return fail(ErrorCode::unsupported, "block {} is not a file or a folder", cid.to_string());
    block.data = TRY(decode(block.node));
    return block;
  }

  [[nodiscard]] ByteView content() const { return data.content.value_or(ByteView()); }
  [[nodiscard]] std::uint64_t file_bytes() const {
    std::uint64_t size = content().size();
    for (const std::uint64_t part : data.block_sizes) size = saturating_add(size, part);
    return size;
  }
};

// Their hashes then tell whether their bytes are equal.
bool are_comparable(const Cid& a, const Cid& b) {
  return !a.empty() && !b.empty() && a.codec() == ipld::codec::raw &&
         b.codec() == ipld::codec::raw && a.hash_code() == b.hash_code() &&
         a.digest().size() == b.digest().size();
}

}  // namespace

TreeDiff::TreeDiff(storage::BlockSource& store, const Both<Cid>& tops, IgnoreRules excluded)
    : store_(&store), excluded_(std::move(excluded)) {
  if (tops[0] != tops[1]) tasks_.push_back({"", Entries{tops}});
}

Result<TreeDiff::Both<std::unordered_set<Cid>>> TreeDiff::advance(const std::stop_token& stop) {
  stop_ = stop;
  wanted_bytes_ = 0;
  for (auto task = tasks_.begin(); task != tasks_.end();) {
    if (stop.stop_requested()) return fail_interrupted();
    const bool is_done =
        TRY(std::visit([&](auto& state) { return compare(task->path, state); }, task->state));
    task = is_done ? tasks_.erase(task) : std::next(task);
  }
  return std::exchange(wanted_, {});
}

std::vector<Change> TreeDiff::take_changes() {
  std::ranges::sort(changes_, {}, &Change::path);
  return std::move(changes_);
}

Result<bool> TreeDiff::compare(const std::string& path, const Entries& entries) {
  const Both<Cid>& cids = entries.cids;
  const bool needs_kind = is_excluded(path, true) != is_excluded(path, false);
  if (!needs_kind && is_excluded(path, false)) return true;
  if (!needs_kind && cids[0].empty()) return report(Change::Kind::added, path);
  if (!needs_kind && cids[1].empty()) return report(Change::Kind::removed, path);
  if (!needs_kind && are_comparable(cids[0], cids[1])) return report(Change::Kind::changed, path);

  Both<std::optional<Entry>> found;
  for (const std::size_t side : {0U, 1U}) {
    if (!cids.at(side).empty())
      found.at(side) = TRY(read_entry(side, cids.at(side), entries.sizes.at(side)));
  }
  if ((!cids[0].empty() && !found[0]) || (!cids[1].empty() && !found[1])) return false;
  for (std::optional<Entry>& entry : found) {
    if (entry && is_excluded(path, entry->kind == Type::directory)) entry.reset();
  }
  const auto& [before, after] = found;
  if (!before && !after) return true;
  if (!before || !after) return report(before ? Change::Kind::removed : Change::Kind::added, path);

  if (*before != *after) return report(Change::Kind::changed, path);
  if (before->kind == Type::directory)
    tasks_.push_back({path, Folders{.unread_shards = {{{cids[0]}, {cids[1]}}}}});
  if (before->kind == Type::file) {
    tasks_.push_back(
        {path, Files{{Rest{{}, {{cids[0], before->size}}}, Rest{{}, {{cids[1], before->size}}}}}});
  }
  return true;
}

Result<std::optional<TreeDiff::Entry>> TreeDiff::read_entry(std::size_t side, const Cid& cid,
                                                            std::uint64_t claimed_size) {
  if (cid.codec() == ipld::codec::raw && claimed_size != 0) return Entry{Type::file, claimed_size};
  const std::optional<storage::Found> found = TRY(find(side, cid));
  if (!found) return std::nullopt;
  const DiffBlock block = TRY(DiffBlock::from(cid, found->view()));
  if (block.data.is_file()) return Entry{Type::file, block.file_bytes()};
  if (block.data.is_directory()) return Entry{Type::directory};
  return Entry{block.data.type, 0, to_bytes(block.content())};
}

Result<void> TreeDiff::Folders::add_shard(std::size_t side, ByteView block) {
  const ipld::dag_pb::Node node = TRY(ipld::dag_pb::decode(block));
  const std::vector<std::string_view> names = TRY(link_names(node));
  for (std::size_t at = 0; at < names.size(); ++at) {
    if (names[at].empty()) {
      unread_shards.at(side).insert(node.links[at].cid);
      continue;
    }
    Entries& named = entries[std::string(names[at])];
    named.cids.at(side) = node.links[at].cid;
    named.sizes.at(side) = node.links[at].total_size.value_or(0);
  }
  return {};
}

// Both sides go down level by level, so that an inner shard which they share is never read.
Result<bool> TreeDiff::compare(const std::string& path, Folders& folders) {
  Both<std::unordered_set<Cid>>& unread = folders.unread_shards;
  while (!unread[0].empty() || !unread[1].empty()) {
    std::erase_if(unread[0], [&](const Cid& shard) { return unread[1].erase(shard) > 0; });
    Both<std::vector<storage::Found>> level;
    for (const std::size_t side : {0U, 1U}) {
      for (const Cid& shard : unread.at(side)) {
        if (auto found = TRY(find(side, shard))) level.at(side).push_back(*std::move(found));
      }
    }
    if (level[0].size() < unread[0].size() || level[1].size() < unread[1].size()) return false;
    unread = {};
    for (const std::size_t side : {0U, 1U}) {
      for (const storage::Found& block : level.at(side)) TRY(folders.add_shard(side, block.view()));
    }
    std::erase_if(folders.entries,
                  [](const auto& one) { return one.second.cids[0] == one.second.cids[1]; });
  }
  entry_count_ += folders.entries.size();
  if (entry_count_ > entries_max)
    return fail(ErrorCode::limit, "the two differ in over {} entries", entries_max);
  for (auto& [name, entries] : folders.entries) {
    if (path.size() + name.size() > PATH_MAX)
      return fail(ErrorCode::limit, "a path is longer than {} bytes", PATH_MAX);
    tasks_.push_back({path.empty() ? name : fmt::format("{}/{}", path, name), std::move(entries)});
  }
  return true;
}

Result<bool> TreeDiff::compare(const std::string& path, Files& files) {
  auto& [a, b] = files.rests;
  while (!stop_.stop_requested()) {
    const std::size_t common = std::min(a.bytes.size(), b.bytes.size());
    if (!equal(a.bytes.view().first(common), b.bytes.view().first(common)))
      return report(Change::Kind::changed, path);
    a.bytes.remove_prefix(common);
    b.bytes.remove_prefix(common);
    files.equal_bytes += common;
    std::size_t side = a.bytes.size() == 0 ? 0 : 1;
    if (files.rests.at(side).pieces.empty()) return true;
    if (a.bytes.size() + b.bytes.size() == 0 && !b.pieces.empty()) {
      const Piece& ours = a.pieces.back();
      const Piece& theirs = b.pieces.back();
      if (ours.cid == theirs.cid) {
        a.pieces.pop_back();
        b.pieces.pop_back();
        continue;
      }
      if (ours.size == theirs.size && are_comparable(ours.cid, theirs.cid))
        return report(Change::Kind::changed, path);
      // Inner blocks go first, and the larger of two, since their links may be equal.
      const auto rank = [](const Piece& one) {
        return std::pair(one.cid.codec() != ipld::codec::raw, one.size);
      };
      side = rank(theirs) > rank(ours) ? 1 : 0;
      has_met_other_layout_ |= !rank(ours).first && !rank(theirs).first;
    }
    if (TRY(read_piece(side, files.rests.at(side)))) continue;
    want_ahead(files);
    return false;
  }
  return fail_interrupted();
}

Result<bool> TreeDiff::read_piece(std::size_t side, Rest& rest) {
  const Piece piece = rest.pieces.back();
  const std::optional<storage::Found> found = TRY(store_->find(piece.cid, storage::read_always));
  if (!found) {
    if (wanted_bytes_ <= wanted_bytes_max) wanted_.at(side).insert(piece.cid);
    return false;
  }
  const DiffBlock block = TRY(DiffBlock::from(piece.cid, found->view()));
  if (!block.data.is_file() || block.data.block_sizes.size() != block.node.links.size() ||
      block.file_bytes() != piece.size)
    return fail(ErrorCode::corrupt, "invalid UnixFS file at block {}", piece.cid.to_string());
  rest.pieces.pop_back();
  if (!block.content().empty())
    rest.bytes = found->data.value_or(SharedBytes()).share(block.content());
  for (std::size_t at = block.node.links.size(); at-- > 0;) {
    if (block.data.block_sizes[at] > 0)
      rest.pieces.push_back({block.node.links[at].cid, block.data.block_sizes[at]});
  }
  return true;
}

// Files that have been equal so far are likely to go on so, and are read ahead by as much again.
void TreeDiff::want_ahead(const Files& files) {
  constexpr std::uint64_t block_bytes_max = 1 << 20;
  if (wanted_bytes_ > wanted_bytes_max) return;
  for (const std::size_t side : {0U, 1U}) {
    std::uint64_t ahead = 0;
    for (const Piece& piece : std::views::reverse(files.rests.at(side).pieces)) {
      if (ahead > std::min(files.equal_bytes, wanted_bytes_max / 2)) break;
      ahead += std::min(piece.size, block_bytes_max);
      if (store_->find(piece.cid, storage::read_never).value_or(std::nullopt)) continue;
      wanted_.at(side).insert(piece.cid);
      wanted_bytes_ += std::min(piece.size, block_bytes_max);
    }
  }
}

Result<std::optional<storage::Found>> TreeDiff::find(std::size_t side, const Cid& cid) {
  std::optional<storage::Found> found = TRY(store_->find(cid, storage::read_always));
  if (!found) wanted_.at(side).insert(cid);
  return found;
}

bool TreeDiff::is_excluded(const std::string& path, bool is_folder) const {
  return !path.empty() && excluded_.excludes(path, is_folder).value_or(false);
}

bool TreeDiff::report(Change::Kind kind, const std::string& path) {
  changes_.push_back({kind, path.empty() ? "." : path});
  return true;
}

}  // namespace dagferry::unixfs
