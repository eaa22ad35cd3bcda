#include "repo/reader.hpp"

#include <cerrno>

#include "base/text.hpp"
#include "base/varint.hpp"

namespace dagferry::repo {
namespace {

// A walk alternates between a pack and a file or two.
constexpr std::size_t open_files_max = 4;
// Small blocks that a walk takes one after another mostly lie close together. If they do not, this
// much costs little more to read than one of them.
constexpr std::uint64_t window_bytes = 16 << 10;
constexpr std::uint64_t small_block_bytes_max = 2 << 10;
constexpr std::size_t records_ahead_max = 32;
constexpr FileId objects_ahead_max = 16;
constexpr std::uint64_t object_bytes_ahead_max = 32 << 20;

}  // namespace

// The collector may move the block between our look at the index and at the file. And a file that
// it has dropped must not count for being still open here.
Result<std::optional<storage::Found>> Reader::find_stored(const Cid& cid, std::size_t read_up_to) {
  while (true) {
    const std::uint64_t relocations = repo_->relocations();
    if (std::exchange(relocations_seen_, relocations) != relocations) close_files();
    if (auto near = try_window(cid, read_up_to)) return near;
    auto found = try_locations(cid, read_up_to);
    // Another node's collector may have been at work since we last heard.
    if (!found && found.error().code == ErrorCode::source_changed && repo_->fleet() != nullptr)
      TRY(repo_->fleet()->read_revision());
    if (repo_->relocations() == relocations || (repo_->fleet() != nullptr && found && *found))
      return found;
  }
}

// In a CAR, the block that a walk takes next is mostly the one that comes next. If the writer put
// children before their parents, it is at least near by.
std::optional<storage::Found> Reader::try_window(const Cid& cid, std::size_t read_up_to) {
  if (open_.empty()) return std::nullopt;
  OpenFile& from = open_.back();
  const ShareId share = from.record.whole_share;
  if (share == 0 || (options_.only && !options_.only->contains(share))) return std::nullopt;
  auto at = search_window(from, cid, from.next_section, UINT64_MAX);
  if (!at) at = search_window(from, cid, from.first_section, from.next_section);
  return at ? read(cid, from, *at, read_up_to).value_or(std::nullopt) : std::nullopt;
}

std::optional<Location> Reader::search_window(const OpenFile& from, const Cid& cid,
                                              std::uint64_t begin, std::uint64_t end) {
  const std::uint64_t window_end = from.window_at + from.window.size();
  if (begin < from.window_at || begin >= window_end) return std::nullopt;
  const ByteView name = cid.bytes();
  ByteView rest = from.window.view().subspan(begin - from.window_at);
  while (window_end - rest.size() < end) {
    const std::uint64_t size = read_varint(rest).value_or(0);
    if (size == 0) break;
    const std::uint64_t data_at = window_end - rest.size() + name.size();
    const ByteView section = take(rest, size);
    if (section.size() >= name.size() && equal(section.first(name.size()), name))
      return Location{from.record.id, data_at, size - name.size()};
  }
  return std::nullopt;
}

Result<std::optional<storage::Found>> Reader::try_locations(const Cid& cid,
                                                            std::size_t read_up_to) {
  static const Shares no_shares;
  if (const auto nearby = repo_->index().find_nearby(cid.multihash(), options_.only.get())) {
    auto found = try_location(cid, *nearby, read_up_to);
    if (found ? found->has_value() : found.error().code == ErrorCode::unavailable) return found;
  }
  std::optional<Error> last_error;
  bool is_hidden = false;
  for (FileId before = BlockIndex::any_file; before != 0;) {
    const BlockIndex::Places places = TRY(
        repo_->index().find(cid.multihash(), before, options_.only ? *options_.only : no_shares));
    is_hidden = options_.only && !places.is_shared;
    if (is_hidden && options_.also_under.empty()) return std::nullopt;
    before = places.more_before;
    for (const Location& at : places.locations) {
      if (is_hidden && !TRY(is_also_visible(at))) continue;
      auto found = try_location(cid, at, read_up_to);
      if (found && *found) return found;
      // Another location may still do. If none does, the block is not lost while a store is away.
      if (!found && (!last_error || last_error->code != ErrorCode::unavailable))
        last_error = found.error();
    }
  }
  if (last_error) return std::unexpected(*last_error);
  if (!options_.only || is_hidden) return std::nullopt;
  return fail(ErrorCode::source_changed, "the file that held block {} has changed",
              cid.to_string());
}

Result<std::optional<storage::Found>> Reader::try_location(const Cid& cid, const Location& at,
                                                           std::size_t read_up_to) {
  if (at.size > read_up_to) {
    if (auto found = try_without_opening(cid, at)) return found;
  }
  OpenFile* from = TRY(open(at.file));
  if (from == nullptr) return std::nullopt;
  if (auto found = TRY(read(cid, *from, at, read_up_to))) return found;
  return fail(ErrorCode::source_changed, "{} was {} after it was stored", quote(from->record.path),
              from->file->is_open() ? "changed" : "moved or removed");
}

Result<bool> Reader::is_also_visible(const Location& at) {
  const FileRecord* record = TRY(record_of(at.file));
  const std::string& top = options_.also_under;
  return record != nullptr && (record->path == top || record->path.starts_with(top + "/"));
}

// A file that is one block, and has not changed, is known to have it from its status alone.
std::optional<storage::Found> Reader::try_without_opening(const Cid& cid, const Location& at) {
  if (at.offset != 0 || options_.packs_only) return std::nullopt;
  const FileRecord* record = record_of(at.file).value_or(nullptr);
  if (record == nullptr || record->is_pack || !record->staging.empty() || record->extent != at.size)
    return std::nullopt;
  const auto status = folder_.status_of(record->path).value_or(std::nullopt);
  if (!status || !S_ISREG(status->st_mode) || (status->st_mode & S_IRUSR) == 0 ||
      size_of(*status) < at.size || !record->fingerprint.vouches_for(fingerprint_of(*status)))
    return std::nullopt;
  last_found_ = {cid, status->st_dev, status->st_ino, 0};
  last_file_ = at.file;
  return storage::Found{at.size};
}

Result<const FileRecord*> Reader::record_of(FileId id) {
  const bool is_next = std::exchange(last_wanted_file_, id) == id - 1;
  const auto find_read = [&]() -> const FileRecord* {
    const auto found = std::ranges::lower_bound(records_ahead_, id, {}, &FileRecord::id);
    return found != records_ahead_.end() && found->id == id ? &*found : nullptr;
  };
  if (const FileRecord* record = find_read()) return record;
  records_ahead_ = TRY(repo_->index().files_from(id, is_next ? records_ahead_max : 1));
  return find_read();
}

// Each request to a store takes tens of milliseconds, so those for the next files start early.
void Reader::expect_objects_after(FileId id) {
  std::uint64_t bytes = 0;
  for (const FileRecord& next : records_ahead_) {
    if (next.id <= id || next.id > id + objects_ahead_max || bytes >= object_bytes_ahead_max)
      continue;
    repo_->file_system().expect_read(next.path);
    bytes += next.extent;
  }
}

// In this order, a file that gets its final name meanwhile is still found.
FileResult<File> Reader::open_file(const FileRecord& record) {
  if (!record.staging.empty()) {
    if (auto staged = folder_.open(record.staging, O_RDONLY)) return staged;
  }
  return folder_.open(record.is_pack ? repo_->path_of(record.path) : record.path, O_RDONLY);
}

Result<Reader::OpenFile*> Reader::open(FileId id) {
  const auto cached =
      std::ranges::find(open_, id, [](const OpenFile& one) { return one.record.id; });
  if (cached != open_.end()) {
    std::rotate(cached, cached + 1, open_.end());
    return &open_.back();
  }
  const FileRecord* record = TRY(record_of(id));
  if (record == nullptr || (options_.packs_only && !record->is_pack)) return nullptr;
  FileResult<File> file = open_file(*record);
  if (!file && file.error().code == ErrorCode::unavailable)
    return std::unexpected<Error>(file.error());
  if (!file) {
    // The file may have been moved since its record was read ahead.
    records_ahead_.clear();
    folder_.close();
    record = TRY(record_of(id));
    if (record == nullptr) return nullptr;
    file = open_file(*record);
  }
  if (!file && file.error().code != ErrorCode::not_found) {
    if (file.error().code == ErrorCode::unavailable) return std::unexpected<Error>(file.error());
    // A lack of descriptors or memory is temporary, so the block must not count as gone.
    const int cause = file.error().number;
    const bool is_shortage = cause == EMFILE || cause == ENFILE || cause == ENOMEM;
    return fail(is_shortage ? ErrorCode::io : ErrorCode::source_changed, "{}",
                file.error().message);
  }
  // An imported file keeps its record: its disk may come back, and errors can then name its path.
  if (!file && !record->was_imported() && !record->is_pack) repo_->index().forget(id);

  if (open_.size() == open_files_max) open_.erase(open_.begin());
  return &open_.emplace_back(*record,
                             std::make_shared<const File>(std::move(file).value_or(File())));
}

// Comes after a read, so that the status covers what was read.
Result<bool> Reader::check_trusted(OpenFile& from) {
  from.status = TRY(from.file->status());
  return from.record.is_pack || from.record.fingerprint.vouches_for(fingerprint_of(from.status));
}

// It ends with the file's last block, since a pack's torn tail is written over.
std::optional<SharedBytes> Reader::read_through_window(OpenFile& from, const Location& at) {
  const std::uint64_t end = at.offset + at.size;
  const auto is_inside = [&] {
    return at.offset >= from.window_at && end <= from.window_at + from.window.size();
  };
  const bool may_be_trusted = from.record.is_pack || !from.record.fingerprint.empty();
  if (at.size == 0 || at.size > small_block_bytes_max || end > from.record.extent ||
      !may_be_trusted)
    return std::nullopt;
  if (!is_inside()) {
    from.window = {};
    from.window_at = at.offset / window_bytes * window_bytes;
    const std::uint64_t size =
        std::min(window_bytes + small_block_bytes_max, from.record.extent - from.window_at);
    auto window = from.file->read_at(from.window_at, size);
    if (window && check_trusted(from).value_or(false)) from.window = *std::move(window);
  }
  if (!is_inside()) return std::nullopt;
  return from.window.share(from.window.view().subspan(at.offset - from.window_at, at.size));
}

Result<std::optional<storage::Found>> Reader::read(const Cid& cid, OpenFile& from,
                                                   const Location& at, std::size_t read_up_to) {
  if (!from.file->is_open()) return std::nullopt;
  const bool wanted = at.size <= read_up_to;
  const auto nearby = wanted ? read_through_window(from, at) : std::nullopt;
  Result<SharedBytes> data = nearby.value_or(SharedBytes());
  if (wanted && std::exchange(from.is_unread, false) && is_object_url(from.record.path))
    expect_objects_after(at.file);
  if (wanted && !nearby) data = from.file->read_at(at.offset, at.size);
  const bool trusted = nearby || TRY(check_trusted(from));
  const FileStatus& status = from.status;
  if (!S_ISREG(status.st_mode) ||
      static_cast<std::uint64_t>(status.st_size) < at.offset + at.size) {
    return std::nullopt;
  }
  if (!trusted && !wanted) data = from.file->read_at(at.offset, at.size);
  if (!data) return std::unexpected(data.error());
  if ((!trusted || (wanted && options_.always_verify)) && !ipld::Block::verify(cid, *data)) {
    return std::nullopt;
  }
  from.next_section = at.offset + at.size;
  if (from.first_section < from.window_at || from.next_section < from.first_section)
    from.first_section = from.next_section;
  last_found_ = {cid, status.st_dev, status.st_ino, at.offset, from.file};
  last_file_ = at.file;
  return storage::Found{at.size, wanted ? std::optional(*std::move(data)) : std::nullopt};
}

Origin Reader::origin_of(const Cid& cid) const {
  return last_found_.cid == cid ? Origin{last_found_.file.lock(), last_found_.offset} : Origin();
}

bool Reader::just_found(const Cid& cid, const FileStatus& file, std::uint64_t offset) const {
  return last_found_.offset == offset && last_found_.inode == file.st_ino &&
         last_found_.device == file.st_dev && last_found_.cid == cid;
}

}  // namespace dagferry::repo
