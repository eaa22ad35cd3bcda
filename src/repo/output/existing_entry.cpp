#include "repo/output/existing_entry.hpp"

#include "base/limits.hpp"
#include "base/numbers.hpp"
#include "unixfs/node.hpp"

namespace dagferry::repo {
namespace {

// Checks a file against a UnixFS file's DAG, of which it needs no raw leaf.
class ContentCheck {
 public:
  ContentCheck(const File& file, storage::BlockSource& store) : file_(&file), store_(&store) {}

  Result<bool> run(const Cid& root, std::uint64_t size) {
    for (pending_ = {{root, 0, size}}; !pending_.empty();) {
      const Range range = std::move(pending_.back());
      pending_.pop_back();
      if (!TRY(range.cid.codec() == ipld::codec::raw ? check_leaf(range) : check_node(range)))
        return false;
    }
    return true;
  }

 private:
  struct Range {
    Cid cid;
    std::uint64_t offset;
    std::uint64_t size;
  };

  [[nodiscard]] Result<bool> check_leaf(const Range& range) const {
    if (range.size > limits::block_bytes) return false;
    return ipld::Block::verify(range.cid, TRY(file_->read_at(range.offset, range.size)))
        .has_value();
  }

  Result<bool> check_node(const Range& range) {
    const auto found = store_->find(range.cid, storage::read_always);
    if (!found && found.error().code != ErrorCode::source_changed)
      return std::unexpected(found.error());
    if (!found || !*found) return false;
    const auto node = ipld::dag_pb::decode((*found)->view());
    const auto data = node ? unixfs::decode(*node) : std::unexpected(node.error());
    if (!data || !data->is_file() || data->block_sizes.size() != node->links.size()) return false;

    const ByteView own = data->content.value_or(ByteView());
    std::uint64_t size = own.size();
    for (std::size_t at = 0; at < node->links.size(); ++at) {
      const std::uint64_t child_size = data->block_sizes[at];
      if (child_size > 0)
        pending_.push_back({node->links[at].cid, range.offset + size, child_size});
      size = saturating_add(size, child_size);
    }
    return size == range.size && equal(TRY(file_->read_at(range.offset, own.size())).view(), own);
  }

  const File* file_;
  storage::BlockSource* store_;
  std::vector<Range> pending_;
};

bool was_fetched(const FileRecord& record) {
  return !record.was_imported() && !record.content.empty();
}

}  // namespace

Result<ExistingEntry> ExistingEntry::look_up(Repo& repo, storage::BlockSource& store,
                                             std::string path, const FileStatus& status) {
  PathRecords records{TRY(repo.manifest().find(path))};
  if (S_ISREG(status.st_mode)) records.files = TRY(repo.index().files_at(path));
  return ExistingEntry(repo, store, std::move(path), status, std::move(records));
}

ExistingEntry::ExistingEntry(Repo& repo, storage::BlockSource& store, std::string path,
                             const FileStatus& status, PathRecords records)
    : repo_(&repo),
      store_(&store),
      path_(std::move(path)),
      status_(status),
      fingerprint_(fingerprint_of(status)),
      written_(std::move(records.written)),
      records_(std::move(records.files)) {
  std::erase_if(records_, [&status](const FileRecord& one) {
    return !S_ISREG(status.st_mode) || !one.staging.empty();
  });
}

Content::Kind ExistingEntry::kind() const {
  if (S_ISREG(status_.st_mode)) return Content::Kind::file;
  if (S_ISDIR(status_.st_mode)) return Content::Kind::folder;
  return S_ISLNK(status_.st_mode) ? Content::Kind::symlink : Content::Kind::none;
}

const FileRecord* ExistingEntry::record_of(const Cid& content) const {
  if (content.empty()) return nullptr;
  const auto found = std::ranges::find_if(records_, [&](const FileRecord& one) {
    return one.fingerprint.vouches_for(fingerprint_) && one.content == content;
  });
  return found == records_.end() ? nullptr : &*found;
}

bool ExistingEntry::is_corrupt() const {
  const Fingerprint mark{.version = fingerprint_, .is_damaged = true};
  return std::ranges::any_of(records_, [&mark](const FileRecord& one) {
    return !one.was_imported() && one.fingerprint == mark;
  });
}

Result<bool> ExistingEntry::has(const Content& content) const {
  if (content.kind != kind() || content.kind == Content::Kind::none) return false;
  if (content.kind == Content::Kind::folder) return true;
  if (content.kind == Content::Kind::symlink)
    return TRY(repo_->file_system().read_symlink(path_)) == content.target;
  if (content.cid.empty()) return false;
  if (record_of(content.cid) != nullptr) return true;
  const FileResult<File> file = repo_->file_system().open(path_, O_RDONLY | O_NOFOLLOW);
  if (file) return ContentCheck(*file, *store_).run(content.cid, size_of(status_));
  if (file.error().number == EACCES) return false;
  return std::unexpected(file.error());
}

Result<std::optional<Content>> ExistingEntry::our_content() const {
  std::vector<Content> candidates;
  if (written_) candidates = {written_->content, written_->previous_content};
  // The index also knows the files of a fetch whose manifest is lost, or was made in format 1.
  for (const FileRecord& record : records_) {
    if (!was_fetched(record)) continue;
    Content content{Content::Kind::file, record.content};
    if (is_corrupt() || record_of(record.content) != nullptr) return content;
    if (!written_) candidates.push_back(content);
  }
  for (const Content& candidate : candidates) {
    if (TRY(has(candidate))) return candidate;
  }
  return std::nullopt;
}

mode_t ExistingEntry::mode() const {
  const mode_t on_disk = status_.st_mode & mode_mask;
  const auto to_restore =
      written_ && S_ISDIR(status_.st_mode) ? written_->mode_to_restore : std::nullopt;
  return to_restore && on_disk == (*to_restore | S_IRWXU) ? *to_restore : on_disk;
}

bool ExistingEntry::has_users_mode(mode_t default_mode) const {
  const bool has_record =
      written_ && (written_->content.kind == kind() || written_->previous_content.kind == kind());
  if (!has_record) return mode() != default_mode;
  return mode() != written_->mode && mode() != written_->previous_mode;
}

Result<void> take_back_unmade_records(Repo& repo, storage::BlockSource& store,
                                      const std::string& folder) {
  constexpr std::size_t records_at_once = 4096;
  for (std::string after;;) {
    const auto records = TRY(repo.manifest().find_unconfirmed(folder, after, records_at_once));
    if (records.empty()) return {};
    std::vector<Written> restored;
    for (const Written& record : records) {
      const auto status = repo.file_system().status_of(record.path).value_or(std::nullopt);
      if (!status) continue;
      const ExistingEntry entry = TRY(ExistingEntry::look_up(repo, store, record.path, *status));
      if (record.previous_content.kind == Content::Kind::none) {
        if (entry.kind() == record.content.kind && entry.mode() == record.previous_mode) {
          restored.push_back({.path = record.path,
                              .content = record.content,
                              .mode = record.previous_mode,
                              .mode_to_restore = record.mode_to_restore});
        }
        continue;
      }
      if (TRY(entry.our_content()) != record.previous_content) continue;
      const bool keeps_mode = !record.previous_mode && record.content.kind == entry.kind();
      restored.push_back({.path = record.path,
                          .content = record.previous_content,
                          .mode = keeps_mode ? record.mode : record.previous_mode,
                          .mode_to_restore = record.mode_to_restore});
    }
    TRY(repo.manifest().save(restored));
    after = records.back().path;
  }
}

}  // namespace dagferry::repo
