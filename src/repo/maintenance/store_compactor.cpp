#include "repo/maintenance/store_compactor.hpp"

#include "repo/store.hpp"

namespace dagferry::repo {

Result<Collected> StoreCompactor::compact(const std::vector<FileRecord>& packs) && {
  std::set<std::string> recorded;
  for (const FileRecord& pack : packs) {
    TRY(compact(pack));
    recorded.insert(pack.path);
  }
  if (!repo_->store().empty()) TRY(delete_unrecorded(recorded));
  result_.bytes -= std::min(result_.bytes, copied_bytes_);
  return result_;
}

Result<void> StoreCompactor::compact(const FileRecord& pack) {
  std::uint64_t dead = 0;
  std::uint64_t live = 0;
  TRY(by_file_->for_each_in(pack.id, [&](const BlocksByFile::Entry& entry) -> Result<void> {
    ++(TRY(is_live_(entry)) ? live : dead);
    return {};
  }));
  if (dead == 0 && live > 0) return {};
  bool is_forgotten = live == 0 || TRY(copy_if(pack, is_live_));
  TRY(repo_->leases().with_notes([&](PackCompactor::Notes noted) -> Result<void> {
    TRY(mark_(noted));
    std::ranges::sort(noted);
    const auto was_noted = [&noted](const BlocksByFile::Entry& entry) -> Result<bool> {
      return std::ranges::binary_search(noted, Leases::key_of(as_bytes(entry.multihash)));
    };
    // An index that was emptied meanwhile has made every block look dead.
    is_forgotten = is_forgotten && (noted.empty() || TRY(copy_if(pack, was_noted))) &&
                   TRY(is_store_indexed(*repo_)) && TRY(repo_->forget_files({pack.id}));
    return {};
  }));
  if (!is_forgotten) {
    ++result_.skipped_packs;
    return {};
  }
  TRY(repo_->file_system().remove(pack.path));
  result_.blocks += dead;
  result_.bytes += pack.extent;
  return {};
}

// A pack that is damaged or missing stays on record, because the bucket may have a good version.
Result<bool> StoreCompactor::copy_if(const FileRecord& pack,
                                     const BlocksByFile::Choose& is_wanted) {
  const FileResult<File> from = repo_->file_system().open(pack.path, O_RDONLY);
  TRY(storage::unless_unavailable(from));
  WriteBatch batch(*repo_, std::nullopt, WriteBatch::Floor::ignored);
  bool is_whole = true;
  TRY(by_file_->for_each_in(pack.id, [&](const BlocksByFile::Entry& entry) -> Result<void> {
    if (!is_whole || !TRY(is_wanted(entry))) return {};
    const SharedBytes data =
        from ? TRY(from->read_at(entry.at.offset, entry.at.size)) : SharedBytes();
    const auto block = ipld::Block::verify(TRY(entry.as_raw_cid()), data);
    is_whole = block.has_value();
    if (!block) return {};
    copied_bytes_ += entry.at.size;
    if (watch_->on_progress)
      watch_->on_progress({.phase = Phase::checking, .bytes = copied_bytes_});
    return batch.append_to_pack(*block);
  }));
  if (is_whole) TRY(batch.commit());
  return is_whole;
}

// Left by a writer that died between its upload and its commit, or by a collector that died.
Result<void> StoreCompactor::delete_unrecorded(const std::set<std::string>& recorded) {
  for (const auto& [url, size] : TRY(list_store_packs(*repo_))) {
    if (watch_->stop.stop_requested()) return fail_interrupted();
    const auto claim = recorded.contains(url) ? nullptr : TRY(repo_->claim_everywhere(url));
    if (!claim || !TRY(repo_->index().files_at(url)).empty() || !TRY(is_store_indexed(*repo_)))
      continue;
    TRY(repo_->file_system().remove(url));
    result_.bytes += size;
  }
  return {};
}

}  // namespace dagferry::repo
