#include "repo/import/importer.hpp"

#include <thread>

#include "base/os/pipe.hpp"
#include "base/text.hpp"
#include "repo/import/leaf_reader.hpp"

namespace dagferry::repo {
namespace {

constexpr std::chrono::milliseconds timestamp_tick{10};

// No profile has larger chunks.
constexpr std::size_t import_piece_bytes = 1 << 20;

constexpr int file_tries_max = 3;
constexpr std::uint64_t changed_file_copy_bytes_max = 16 << 20;
constexpr std::uint64_t busy_file_copy_bytes_max = 1 << 20;
// A temporary file is rarely older.
constexpr std::chrono::minutes recent_file_age_max{5};

std::chrono::nanoseconds time_since_change(const FileStatus& status) {
  const auto changed = std::chrono::seconds(status.st_ctim.tv_sec) +
                       std::chrono::nanoseconds(status.st_ctim.tv_nsec);
  return std::chrono::system_clock::now().time_since_epoch() - changed;
}

// Wraps an error that concerns one file, and not the whole import.
template <typename T>
Result<FileResult<T>> unreadable(FileError error) {
  return FileResult<T>(std::unexpected(std::move(error)));
}

FileError change_of_kind(const std::string& path) {
  return {make_error(ErrorCode::source_changed, "{} is no longer a file", quote(path))};
}

}  // namespace

// The wall clock only dates the change. The wait is relative, and at most one tick.
void wait_for_next_tick(const FileStatus& status) {
  const auto age = time_since_change(status);
  if (age >= decltype(age)::zero() && age < timestamp_tick) {
    std::this_thread::sleep_for(timestamp_tick - age);
  }
}

unixfs::Attributes attributes_of_status(const FileStatus& status) {
  unixfs::Attributes attributes{
      .mtime = {{status.st_mtim.tv_sec, static_cast<std::uint32_t>(status.st_mtim.tv_nsec)}}};
  if (status.st_dev == object_device && S_ISDIR(status.st_mode)) attributes.mtime.reset();
  if (!S_ISLNK(status.st_mode)) attributes.mode = status.st_mode & 07777U;
  return attributes;
}

car::ReadFunction read_in_sequence(const File& file) {
  return [&file, offset = std::uint64_t{0}](MutableBytes out) mutable {
    auto count = file.read_at(offset, out);
    offset += count.value_or(0);
    return count;
  };
}

Result<FileResult<HashedFile>> Importer::add_file(const std::string& path,
                                                  const FileStatus& scanned,
                                                  const std::function<bool()>& is_busy) {
  if (const auto known = find_known(TRY(repo().index().files_at(path)), scanned))
    return skip_known(*known, scanned);
  const bool will_change = is_busy();
  for (int tries = 0; tries < file_tries_max; ++tries) {
    const auto hashed = TRY(try_file(path, will_change));
    if (!hashed) return unreadable<HashedFile>(hashed.error());
    if (*hashed) return **hashed;
  }
  return unreadable<HashedFile>({make_error(
      ErrorCode::source_changed, "{} keeps changing while it is being read", quote(path))});
}

HashedFile Importer::skip_known(const unixfs::Built& known, const FileStatus& status) {
  // Nothing was hashed, so it does not count as work.
  if (progress_.total_bytes) *progress_.total_bytes -= size_of(status);
  return {known, status};
}

Result<HashedFile> Importer::add_leaves(std::string path, const FileStatus& status,
                                        std::span<const unixfs::Leaf> leaves) {
  TrackedFile& file = batch_->track(
      {.path = std::move(path), .import_method = file_import_method(settings_.copy)}, {});
  unixfs::FileBuilder builder(settings_.profile, preserved_attributes(status),
                              [&](const ipld::Block& block, std::optional<std::uint64_t> offset) {
                                return place(block, &file, offset);
                              });
  for (const unixfs::Leaf& leaf : leaves) TRY(builder.add_leaf(leaf));
  const unixfs::Built built = TRY(std::move(builder).finish());
  TRY(end_file(file, status, &built));
  TRY(advance(size_of(status)));
  return HashedFile{built, status};
}

Result<void> Importer::end_file(TrackedFile& file, const FileStatus& status,
                                const unixfs::Built* whole) {
  const bool is_stored = whole != nullptr && !settings_.only_hash;
  if (is_stored) {
    file.record.content = whole->cid;
    file.record.content_total_size = whole->total_size;
  }
  file.record.fingerprint = {fingerprint_of(status)};
  return batch_->end(file, is_stored ? WriteBatch::Ending::whole : WriteBatch::Ending::unfinished);
}

std::optional<unixfs::Built> Importer::find_known(std::span<const FileRecord> records,
                                                  const FileStatus& status) const {
  const bool may_go_soon = remedy_ == Remedy::copy_recent_files && copies_as_remedy(status) &&
                           time_since_change(status) < recent_file_age_max;
  if (remedy_ == Remedy::read_every_file || may_go_soon) return std::nullopt;
  for (const FileRecord& known : records) {
    if (known.import_method == file_import_method(settings_.copy) &&
        known.fingerprint.vouches_for(fingerprint_of(status)) && !known.content.empty())
      return unixfs::Built{known.content, known.content_total_size};
  }
  return std::nullopt;
}

bool Importer::copies_as_remedy(const FileStatus& status) const {
  return (remedy_ == Remedy::copy_changed_files || remedy_ == Remedy::copy_recent_files) &&
         size_of(status) <= changed_file_copy_bytes_max;
}

FileResult<std::pair<File, FileStatus>> Importer::open_regular_file(const std::string& path) {
  auto file = batch_->repo().file_system().open(path, O_RDONLY | O_NOFOLLOW);
  if (!file)
    return std::unexpected(file.error().number == ELOOP ? change_of_kind(path) : file.error());
  const FileStatus status = TRY(file->status());
  if (!S_ISREG(status.st_mode)) return std::unexpected(change_of_kind(path));
  return std::pair(*std::move(file), status);
}

// The record has the fingerprint from before the reading. If the file changes meanwhile, that never
// matches again, and so its blocks are hashed whenever they are used.
Result<FileResult<std::optional<HashedFile>>> Importer::try_file(const std::string& path,
                                                                 bool is_busy) {
  using Tried = std::optional<HashedFile>;
  auto opened = open_regular_file(path);
  if (!opened) return unreadable<Tried>(opened.error());
  const FileStatus status = opened->second;
  wait_for_next_tick(status);
  const bool copy = settings_.copy || copies_as_remedy(status) ||
                    (is_busy && size_of(status) <= busy_file_copy_bytes_max);
  TrackedFile& file = batch_->track({.path = path, .import_method = file_import_method(copy)},
                                    std::move(opened->first));
  const auto built = TRY(hash_content(
      file.file(), status, [&](const ipld::Block& block, std::optional<std::uint64_t> offset) {
        const bool is_last = offset && *offset + block.data().size() == size_of(status);
        return place(block, copy || (is_busy && is_last) ? nullptr : &file, offset);
      }));

  FileResult<bool> is_intact = false;
  if (built) {
    const auto after = file.file().status();
    is_intact = after && fingerprint_of(*after) == fingerprint_of(status);
    if (!*is_intact) is_intact = TRY(still_starts_with(path, {*built, status}));
  }
  TRY(end_file(file, status, is_intact.value_or(false) ? &*built : nullptr));
  if (!built || !is_intact) return unreadable<Tried>(built ? is_intact.error() : built.error());
  return *is_intact ? Tried({*built, status}) : std::nullopt;
}

// Only a second reading tells a file that grew from one that was also written over.
Result<FileResult<bool>> Importer::still_starts_with(const std::string& path,
                                                     const HashedFile& hashed) {
  const auto opened = open_regular_file(path);
  if (!opened) return unreadable<bool>(opened.error());
  const auto& [file, status] = *opened;
  const std::uint64_t size = size_of(hashed.status);
  // One that was written, and did not grow, gets another try, so that its date is right too.
  const bool has_same_mtime = is_same_time(status.st_mtim, hashed.status.st_mtim);
  if (size == 0 || size_of(status) < size || (size_of(status) == size && !has_same_mtime))
    return FileResult<bool>(false);
  if (progress_.total_bytes) *progress_.total_bytes += size;
  const auto again = TRY(
      hash_content(file, hashed.status, [](const ipld::Block&, auto) { return Result<void>(); }));
  if (!again) return unreadable<bool>(again.error());
  const bool is_same = again->cid == hashed.dag.cid;
  if (is_same && size_of(status) > size && watch_->on_notice) {
    watch_->on_notice(fmt::format("{} grew while it was being read; took its first {}", quote(path),
                                  count_of(size, "byte")));
  }
  return FileResult<bool>(is_same);
}

Result<FileResult<unixfs::Built>> Importer::hash_content(const File& file, const FileStatus& status,
                                                         const unixfs::BlockConsumer& consume) {
  const std::uint64_t size = size_of(status);
  unixfs::FileBuilder builder(settings_.profile, preserved_attributes(status), consume);
  if (size >= LeafReader::file_bytes_min) {
    for (LeafReader leaves(batch_->repo().disk_pool(), file, size, settings_.profile);
         leaves.has_next();) {
      const Result<unixfs::Leaf> leaf = leaves.next();
      if (!leaf) return unreadable<unixfs::Built>({leaf.error()});
      TRY(builder.add_leaf(*leaf));
      TRY(advance(leaf->file_bytes));
    }
    return TRY(std::move(builder).finish());
  }
  // Some file systems, such as /proc, give no size.
  const std::uint64_t end = size == 0 ? UINT64_MAX : size;
  bool reach_end = false;
  for (std::uint64_t offset = 0; !reach_end;) {
    const auto piece =
        file.read_at(offset, std::min<std::uint64_t>(import_piece_bytes, end - offset));
    if (!piece) return unreadable<unixfs::Built>({piece.error()});
    reach_end = piece->size() < import_piece_bytes || offset + piece->size() == end;
    const std::size_t used = TRY(builder.add_chunks(*piece, reach_end));
    offset += used;
    if (used > 0) TRY(advance(used));
  }
  return TRY(std::move(builder).finish());
}

Result<unixfs::Built> Importer::add_stream(const car::ReadFunction& read) {
  unixfs::FileBuilder builder(settings_.profile, {},
                              [this](const ipld::Block& block, auto) { return add_block(block); });
  SharedBytes unused;
  for (bool reach_end = false; !reach_end;) {
    Buffer buffer(import_piece_bytes);
    copy_bytes(unused.view(), buffer.span());
    const std::size_t size = unused.size() + TRY(read(buffer.span().subspan(unused.size())));
    reach_end = size < import_piece_bytes;
    const SharedBytes piece = std::move(buffer).freeze();
    unused = piece.share(piece.view().first(size));
    const std::size_t used = TRY(builder.add_chunks(unused, reach_end));
    unused.remove_prefix(used);
    if (used > 0) TRY(advance(used));
  }
  return std::move(builder).finish();
}

Result<std::vector<Cid>> Importer::add_car_file(File file, ShareId share) {
  const FileStatus status = TRY(file.status());
  progress_.total_bytes = size_of(status);
  wait_for_next_tick(status);
  FileRecord record{.path = file.path(),
                    .import_method = std::string(car_import_method(settings_))};
  TrackedFile& source = batch_->track(std::move(record), std::move(file));
  std::vector<Cid> roots = TRY(add_sections(read_in_sequence(source.file()), &source, share));
  if (fingerprint_of(TRY(source.file().status())) != fingerprint_of(status)) {
    return fail(ErrorCode::source_changed, "{} changed while it was being read",
                quote(source.record.path));
  }
  if (!settings_.copy) source.record.whole_share = share;
  source.record.fingerprint = {fingerprint_of(status)};
  TRY(batch_->end(source, WriteBatch::Ending::whole));
  return roots;
}

Result<std::vector<Cid>> Importer::add_car_stream(car::ReadFunction read, ShareId share) {
  return add_sections(std::move(read), nullptr, share);
}

Result<std::vector<Cid>> Importer::add_sections(car::ReadFunction read, TrackedFile* file,
                                                ShareId share) {
  car::Reader reader = TRY(car::Reader::open(std::move(read)));
  adds_members_ = share != 0;
  while (const auto section = TRY(reader.next())) {
    batch_->add_member(section->block.cid(), share);
    TRY(place(section->block, file, section->offset));
    TRY(advance(section->offset + section->block.data().size() - progress_.bytes));
  }
  return reader.roots();
}

Result<void> Importer::place(const ipld::Block& block, TrackedFile* file,
                             std::optional<std::uint64_t> offset) {
  ++progress_.blocks;
  if (settings_.only_hash) return {};
  if (file != nullptr && offset && !settings_.copy) {
    batch_->record(*file, block.cid(), *offset, block.data().size());
    // The import of a CAR looks up none of its blocks.
    if (adds_members_ && batch_->commit_is_due()) return batch_->begin_commit();
  } else {
    if (lease_ != nullptr) lease_->note(block.cid());
    TRY(batch_->pack(block));
  }
  if (!batch_->commit_is_due()) return {};
  TRY(batch_->commit());
  if (lease_ != nullptr && adds_members_) lease_->note_commit();
  return {};
}

std::string Importer::file_import_method(bool copy) const {
  std::string method(settings_.profile.name);
  if (copy) method += " copy";
  if (settings_.preserve) method += " preserve";
  return method;
}

unixfs::Attributes Importer::preserved_attributes(const FileStatus& status) const {
  return settings_.preserve ? attributes_of_status(status) : unixfs::Attributes();
}

Result<void> Importer::advance(std::uint64_t bytes) {
  if (watch_->stop.stop_requested()) return fail_interrupted();
  progress_.bytes += bytes;
  if (progress_.total_bytes < progress_.bytes) progress_.total_bytes.reset();
  if (watch_->on_progress) watch_->on_progress(progress_);
  return {};
}

}  // namespace dagferry::repo
