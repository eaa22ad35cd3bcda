#include "store/index.hpp"

namespace dagferry::store {
namespace {

constexpr int index_format = 1;
constexpr std::size_t forgotten_max = 1 << 16;

constexpr const char* index_schema = R"(
  CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB NOT NULL, staging BLOB NOT NULL,
    is_pack INTEGER NOT NULL, fingerprint BLOB NOT NULL, extent INTEGER NOT NULL,
    recipe BLOB NOT NULL, content BLOB NOT NULL, content_total_size INTEGER NOT NULL);
  CREATE INDEX files_by_path ON files (path);
  CREATE INDEX packs ON files (extent) WHERE is_pack;
  CREATE TABLE locations (
    multihash BLOB, file INTEGER, offset INTEGER NOT NULL, size INTEGER NOT NULL,
    PRIMARY KEY (multihash, file)) WITHOUT ROWID;
  CREATE TABLE members (
    multihash BLOB, share INTEGER, PRIMARY KEY (multihash, share)) WITHOUT ROWID;
)";

}  // namespace

Result<std::unique_ptr<Index>> Index::open(const std::string& path) {
  Database database = TRY(Database::open(path, index_format, index_schema));
  FileId last_id = 0;
  TRY(database.query("SELECT seq FROM sqlite_sequence WHERE name = 'files'", {},
                     [&](const Row& row) { last_id = row.integer(0); }));
  return std::make_unique<Index>(std::move(database), last_id);
}

Result<void> Index::apply(Changes& changes) {
  // In key order, each page of the table is visited once.
  std::ranges::stable_sort(changes.locations, {},
                           [](const auto& one) -> auto& { return one.first; });
  std::ranges::sort(changes.members);
  const std::scoped_lock lock(mutex_);
  return database_.transaction([&] { return write(changes); });
}

Result<void> Index::write(const Changes& changes) {
  for (const FileId id : std::exchange(forgotten_, {})) {
    TRY(database_.execute("DELETE FROM files WHERE id = ?", {id}));
  }
  for (const FileRecord& file : changes.files) TRY(write_file(file));
  for (const FileRecord& file : changes.settled_files) {
    // The same content, imported another way, has other blocks and keeps its record.
    TRY(database_.execute(
        "DELETE FROM files WHERE path = ? AND id != ? AND NOT is_pack AND "
        "(fingerprint != ? OR (recipe = ? AND content = ?))",
        {file.path, file.id, file.fingerprint, file.recipe, file.content.bytes()}));
    TRY(write_file(file));
  }
  for (const auto& [multihash, at] : changes.locations) {
    TRY(database_.execute("INSERT OR REPLACE INTO locations VALUES (?, ?, ?, ?)",
                          {multihash, at.file, at.offset, at.size}));
  }
  for (const auto& [multihash, share] : changes.members) {
    TRY(database_.execute("INSERT OR IGNORE INTO members VALUES (?, ?)", {multihash, share}));
  }
  return {};
}

Result<void> Index::write_file(const FileRecord& file) {
  return database_.execute(
      "INSERT INTO files VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE SET "
      "staging = ?3, fingerprint = ?5, extent = ?6, recipe = ?7, content = ?8, "
      "content_total_size = ?9",
      {file.id, file.path, file.staging, std::int64_t{file.is_pack ? 1 : 0}, file.fingerprint,
       file.extent, file.recipe, file.content.bytes(), file.content_total_size});
}

void Index::forget(FileId file) {
  const std::scoped_lock lock(mutex_);
  if (forgotten_.size() < forgotten_max) forgotten_.insert(file);
}

Result<void> Index::remove_share(ShareId share) {
  const std::scoped_lock lock(mutex_);
  return database_.execute("DELETE FROM members WHERE share = ?", {share});
}

Result<std::optional<Location>> Index::find(ByteView multihash, FileId before) {
  std::optional<Location> found;
  const std::scoped_lock lock(mutex_);
  TRY(database_.query(
      "SELECT file, offset, size FROM locations WHERE multihash = ? AND file < ? "
      "ORDER BY file DESC LIMIT 1",
      {multihash, before},
      [&](const Row& row) { found = {row.integer(0), row.count(1), row.count(2)}; }));
  return found;
}

Result<bool> Index::is_shared(ByteView multihash, const Shares& shares) {
  bool shared = false;
  const std::scoped_lock lock(mutex_);
  TRY(database_.query("SELECT share FROM members WHERE multihash = ?", {multihash},
                      [&](const Row& row) { shared = shared || shares.contains(row.integer(0)); }));
  return shared;
}

Result<std::vector<FileRecord>> Index::select_files(const char* sql,
                                                    Database::Parameters parameters) {
  std::vector<FileRecord> files;
  const std::scoped_lock lock(mutex_);
  TRY(database_.query(sql, parameters, [&](const Row& row) {
    const ByteView content = row.bytes(7);
    files.push_back({row.integer(0), row.text(1), row.text(2), row.integer(3) != 0, row.text(4),
                     row.count(5), row.text(6),
                     content.empty() ? Cid() : Cid::from_bytes(content).value_or(Cid()),
                     row.count(8)});
  }));
  return files;
}

Result<std::optional<FileRecord>> Index::file(FileId id) {
  std::vector<FileRecord> files = TRY(select_files("SELECT * FROM files WHERE id = ?", {id}));
  if (files.empty()) return std::nullopt;
  return std::move(files.front());
}

Result<std::vector<FileRecord>> Index::files_at(std::string_view path) {
  return select_files("SELECT * FROM files WHERE path = ? ORDER BY id DESC", {path});
}

Result<std::vector<FileRecord>> Index::packs_smaller_than(std::uint64_t bytes) {
  return select_files("SELECT * FROM files WHERE is_pack AND extent < ?", {bytes});
}

}  // namespace dagferry::store
