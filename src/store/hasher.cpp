#include "store/hasher.hpp"

#include <thread>

#include "base/text.hpp"
#include "store/leaf_pool.hpp"
#include "store/pipe.hpp"

namespace dagferry::store {
namespace {

// Timestamps advance in ticks, so a write just after an earlier one can leave them unchanged.
constexpr std::chrono::milliseconds timestamp_tick{10};

void wait_for_next_tick(const FileStatus& status) {
  const auto changed = std::chrono::seconds(status.st_ctim.tv_sec) +
                       std::chrono::nanoseconds(status.st_ctim.tv_nsec);
  const auto age = std::chrono::system_clock::now().time_since_epoch() - changed;
  if (age >= decltype(age)::zero() && age < timestamp_tick) {
    std::this_thread::sleep_for(timestamp_tick - age);
  }
}

}  // namespace

car::ReadFunction read_in_sequence(const File& file) {
  return [&file, offset = std::uint64_t{0}](MutableBytes out) mutable {
    auto count = file.read_at(offset, out);
    offset += count.value_or(0);
    return count;
  };
}

Result<unixfs::Built> Hasher::add_tree(const std::string& path) {
  const Scan scanned =
      TRY(scan(session_->repo().file_system(), path, session_->repo().folder(), *watch_));
  progress_.total_bytes = scanned.file_bytes;
  return add_entry(path, scanned.top);
}

Result<unixfs::Built> Hasher::add_entry(const std::string& path, const ScannedEntry& entry) {
  if (S_ISREG(entry.status.st_mode)) return add_file(path, entry.status);
  const auto to_pack = [this](const ipld::Block& block, std::optional<std::uint64_t>) {
    return place(block, nullptr, std::nullopt);
  };
  const unixfs::Attributes attributes = attributes_of(entry.status);
  if (S_ISLNK(entry.status.st_mode)) {
    const std::string target = TRY(session_->repo().file_system().read_symlink(path));
    return unixfs::build_symlink(recipe_.profile, target, {.mtime = attributes.mtime}, to_pack);
  }
  std::vector<unixfs::Entry> entries;
  entries.reserve(entry.children.size());
  for (const ScannedEntry& child : entry.children) {
    unixfs::Built built = TRY(add_entry(path + "/" + child.name, child));
    entries.push_back({child.name, std::move(built)});
  }
  return unixfs::build_directory(recipe_.profile, std::move(entries), attributes, to_pack);
}

Result<unixfs::Built> Hasher::add_file(const std::string& path, const FileStatus& scanned) {
  const auto size = static_cast<std::uint64_t>(scanned.st_size);
  for (const FileRecord& known : TRY(session_->repo().index().files_at(path))) {
    if (reads_every_file_ || known.recipe != recipe_name() ||
        known.fingerprint != fingerprint_of(scanned))
      continue;
    took_shortcut_ = true;
    // Nothing was hashed, so it does not count as work.
    if (progress_.total_bytes) *progress_.total_bytes -= size;
    return unixfs::Built{known.content, known.content_total_size};
  }
  TrackedFile& file = *TRY(begin_source(
      TRY(session_->repo().file_system().open(path, O_RDONLY | O_NOFOLLOW)), recipe_name()));
  unixfs::Built built =
      TRY(size >= LeafPool::file_bytes_min
              ? add_large_file(file, attributes_of(scanned))
              : add_chunks(read_in_sequence(file.file()), &file, attributes_of(scanned)));
  file.record.content = built.cid;
  file.record.content_total_size = built.total_size;
  TRY(end_source(file));
  return built;
}

Result<unixfs::Built> Hasher::add_stream(const car::ReadFunction& read) {
  return add_chunks(read, nullptr, {});
}

unixfs::FileBuilder Hasher::make_builder(TrackedFile* file, const unixfs::Attributes& attributes) {
  return {recipe_.profile, attributes,
          [this, file](const ipld::Block& block, std::optional<std::uint64_t> offset) {
            return place(block, file, offset);
          }};
}

Result<unixfs::Built> Hasher::add_large_file(TrackedFile& file,
                                             const unixfs::Attributes& attributes) {
  const auto size = static_cast<std::uint64_t>(TRY(file.file().status()).st_size);
  if (size < LeafPool::file_bytes_min)
    return add_chunks(read_in_sequence(file.file()), &file, attributes);
  unixfs::FileBuilder builder = make_builder(&file, attributes);
  for (LeafPool pool(file.file(), size, recipe_.profile); pool.has_next();) {
    const unixfs::Leaf leaf = TRY(pool.next());
    TRY(builder.add_leaf(leaf));
    TRY(advance(leaf.file_bytes));
  }
  return std::move(builder).finish();
}

Result<unixfs::Built> Hasher::add_chunks(const car::ReadFunction& read, TrackedFile* file,
                                         const unixfs::Attributes& attributes) {
  unixfs::FileBuilder builder = make_builder(file, attributes);
  for (std::size_t count = recipe_.profile.chunk_bytes; count == recipe_.profile.chunk_bytes;) {
    Buffer buffer(recipe_.profile.chunk_bytes);
    count = TRY(read(buffer.span()));
    if (count == 0) break;
    const SharedBytes chunk = std::move(buffer).freeze();
    TRY(builder.add_chunk(chunk.share(chunk.view().first(count))));
    TRY(advance(count));
  }
  return std::move(builder).finish();
}

Result<std::vector<Cid>> Hasher::add_car_file(File file, ShareId share) {
  progress_.total_bytes = static_cast<std::uint64_t>(TRY(file.status()).st_size);
  TrackedFile& source = *TRY(begin_source(std::move(file), recipe_.copy ? "car copy" : "car"));
  std::vector<Cid> roots = TRY(add_sections(read_in_sequence(source.file()), &source, share));
  if (!recipe_.copy) source.record.whole_share = share;
  TRY(end_source(source));
  return roots;
}

Result<std::vector<Cid>> Hasher::add_car_stream(car::ReadFunction read, ShareId share) {
  return add_sections(std::move(read), nullptr, share);
}

Result<std::vector<Cid>> Hasher::add_sections(car::ReadFunction read, TrackedFile* file,
                                              ShareId share) {
  car::Reader reader = TRY(car::Reader::open(std::move(read)));
  while (const auto section = TRY(reader.next())) {
    session_->add_member(section->block.cid(), share);
    TRY(place(section->block, file, section->offset));
    TRY(advance(section->offset + section->block.data().size() - progress_.bytes));
  }
  return reader.roots();
}

Result<void> Hasher::place(const ipld::Block& block, TrackedFile* file,
                           std::optional<std::uint64_t> offset) {
  ++progress_.blocks;
  if (file != nullptr && offset && !recipe_.copy) {
    session_->record(*file, block.cid(), *offset, block.data().size());
  } else {
    TRY(session_->pack(block));
  }
  return session_->commit_is_due() ? session_->commit() : Result<void>();
}

Result<TrackedFile*> Hasher::begin_source(File file, std::string recipe) {
  const FileStatus status = TRY(file.status());
  wait_for_next_tick(status);
  source_fingerprint_ = fingerprint_of(status);
  FileRecord record{.path = file.path(), .recipe = std::move(recipe)};
  return &session_->track(std::move(record), std::move(file));
}

Result<void> Hasher::end_source(TrackedFile& file) {
  if (fingerprint_of(TRY(file.file().status())) != source_fingerprint_) {
    return fail(ErrorCode::source_changed, "{} changed while it was being read",
                quote(file.record.path));
  }
  file.record.fingerprint = source_fingerprint_;
  return session_->end(file, {});
}

std::string Hasher::recipe_name() const {
  return fmt::format("{}{}{}", recipe_.profile.name, recipe_.copy ? " copy" : "",
                     recipe_.preserve ? " preserve" : "");
}

unixfs::Attributes Hasher::attributes_of(const FileStatus& status) const {
  if (!recipe_.preserve) return {};
  return {
      status.st_mode & 07777U,
      unixfs::Timestamp{status.st_mtim.tv_sec, static_cast<std::uint32_t>(status.st_mtim.tv_nsec)}};
}

Result<void> Hasher::advance(std::uint64_t bytes) {
  if (watch_->stop.stop_requested()) return fail_interrupted();
  progress_.bytes += bytes;
  if (progress_.total_bytes < progress_.bytes) progress_.total_bytes.reset();
  if (watch_->on_progress) watch_->on_progress(progress_);
  return {};
}

}  // namespace dagferry::store
