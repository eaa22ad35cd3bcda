#include "repo/index/index.hpp"

#include <sodium.h>

#include <algorithm>

#include "repo/index/index_records.hpp"

namespace dagferry::repo {
namespace {

constexpr std::size_t forgotten_max = 1 << 16;
// The first location nearly always does.
constexpr std::size_t first_locations_max = 4;
constexpr std::size_t later_locations_max = 4096;
// Starting a statement costs as much as writing a file's record.
constexpr std::size_t files_per_statement = 32;

constexpr const char* index_schema = R"(
  CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB NOT NULL, staging BLOB NOT NULL,
    is_pack INTEGER NOT NULL, fingerprint BLOB NOT NULL, extent INTEGER NOT NULL,
    recipe BLOB NOT NULL, content BLOB NOT NULL, content_total_size INTEGER NOT NULL,
    whole_share INTEGER NOT NULL);
  CREATE INDEX files_by_path ON files (path);
  CREATE INDEX packs ON files (extent) WHERE is_pack;
  CREATE TABLE secret (bytes BLOB NOT NULL);
  INSERT INTO secret VALUES (randomblob(16));
)";

constexpr const char* index_format_2 =
    "CREATE TABLE last_share (id INTEGER PRIMARY KEY, share INTEGER NOT NULL);";

// A failure undoes the whole transaction, so OR FAIL spares the statement a journal of its own.
std::string statement_to_write(std::size_t files) {
  std::string sql = "INSERT OR FAIL INTO files VALUES (?,?,?,?,?,?,?,?,?,?)";
  while (--files > 0) sql += ", (?,?,?,?,?,?,?,?,?,?)";
  return sql +
         " ON CONFLICT DO UPDATE SET staging = excluded.staging, "
         "fingerprint = excluded.fingerprint, extent = excluded.extent, recipe = excluded.recipe, "
         "content = excluded.content, content_total_size = excluded.content_total_size, "
         "whole_share = excluded.whole_share";
}

// Whether another record's path sorts between theirs. For a new folder mostly none does, and this
// one scan spares a search for each file.
Result<bool> has_others_among(Database& database, std::span<const FileRecord> files) {
  std::vector<FileId> ids;
  ids.reserve(files.size());
  for (const FileRecord& file : files) ids.push_back(file.id);
  std::ranges::sort(ids);
  const auto [first, last] = std::ranges::minmax_element(files, {}, &FileRecord::path);
  bool found = false;
  TRY(database.scan("SELECT id FROM files WHERE path BETWEEN ? AND ?", {first->path, last->path},
                    [&](const Row& row) {
                      found = !std::ranges::binary_search(ids, row.integer(0));
                      return !found;
                    }));
  return found;
}

}  // namespace

Result<std::unique_ptr<Index>> Index::open(FileSystem& file_system, const std::string& path,
                                           const Notify& notify) {
  const std::string schema = std::string(index_schema) + RunTable::schema;
  auto index = std::make_unique<Index>(
      TRY(Database::open(file_system, path, {schema.c_str(), index_format_2}, notify)));
  Database& database = index->database_;
  TRY(database.query("SELECT seq FROM sqlite_sequence WHERE name = 'files'", {},
                     [&](const Row& row) { index->last_id_ = row.integer(0); }));
  Bytes secret;
  TRY(database.query("SELECT bytes FROM secret", {},
                     [&secret](const Row& row) { secret = to_bytes(row.bytes(0)); }));
  if (secret.size() != index->secret_.size()) return database.fail_malformed();
  copy_bytes(secret, index->secret_);
  TRY(database.query("SELECT share FROM last_share", {},
                     [&](const Row& row) { index->last_share_ = row.integer(0); }));
  // Format 1 did not record it.
  if (index->last_share_ == 0) {
    const Shares shares = TRY(index->shares_with_members());
    if (!shares.empty()) std::ignore = index->record_last_share(*shares.rbegin());
    index->last_share_ = shares.empty() ? 0 : *shares.rbegin();
  }
  return index;
}

Result<void> Index::record_last_share(ShareId share) {
  return database_.execute("INSERT OR REPLACE INTO last_share VALUES (1, ?)", {share});
}

ShareId Index::last_share() {
  const std::scoped_lock lock(mutex_);
  return last_share_;
}

std::uint64_t Index::hash_of(ByteView multihash) const {
  std::array<std::uint8_t, crypto_shorthash_siphash24_BYTES> hash{};
  crypto_shorthash_siphash24(hash.data(), multihash.data(), multihash.size(), secret_.data());
  return read_big_endian_word(hash);
}

Result<void> Index::apply(const Changes& changes) {
  Records records;
  Bytes scratch;
  for (const auto& [cid, at] : changes.locations)
    BlockFact{cid.multihash(), 0, at}.add_to(records, hash_of(cid.multihash()), scratch);
  for (const auto& [cid, share] : changes.members)
    BlockFact{cid.multihash(), share}.add_to(records, hash_of(cid.multihash()), scratch);
  const std::scoped_lock lock(mutex_);
  ShareId last_share = last_share_;
  for (const auto& [cid, share] : changes.members) last_share = std::max(last_share, share);
  TRY(blocks_.transaction([&]() -> Result<void> {
    TRY(write_files(changes));
    if (last_share > last_share_) TRY(record_last_share(last_share));
    return blocks_.add(std::move(records));
  }));
  last_share_ = last_share;
  // A disk that is too full for a merge must still take the changes. The merge comes later.
  std::ignore = blocks_.tidy();
  return {};
}

Result<void> Index::write_files(const Changes& changes) {
  for (const FileId id : std::exchange(forgotten_, {})) {
    TRY(database_.execute("DELETE FROM files WHERE id = ?", {id}));
  }
  TRY(write_records(changes.files));
  TRY(drop_records_outdated_by(changes.settled_files));
  return write_records(changes.settled_files);
}

Result<void> Index::drop_records_outdated_by(std::span<const FileRecord> files) {
  if (files.empty() || !TRY(has_others_among(database_, files))) return {};
  for (const FileRecord& file : files) {
    // An import of another kind has other blocks, which may be on offer. Its record stays even if
    // the fingerprint is new, as it is after a mere chmod.
    TRY(database_.execute(
        "DELETE FROM files WHERE path = ?1 AND id != ?2 AND NOT is_pack AND iif(fingerprint = ?3, "
        "recipe = ?4 AND content = ?5, recipe = ?4 OR length(recipe) = 0 OR length(?4) = 0)",
        {file.path, file.id, file.fingerprint, file.recipe, file.content.bytes()}));
  }
  return {};
}

Result<void> Index::write_records(std::span<const FileRecord> files) {
  static const std::string write_one = statement_to_write(1);
  static const std::string write_many = statement_to_write(files_per_statement);
  std::vector<Database::Parameter> values;
  while (!files.empty()) {
    const std::size_t count = files.size() < files_per_statement ? 1 : files_per_statement;
    values.clear();
    for (const FileRecord& file : files.first(count)) {
      values.insert(values.end(),
                    {file.id, file.path, file.staging, std::int64_t{file.is_pack ? 1 : 0},
                     file.fingerprint, file.extent, file.recipe, file.content.bytes(),
                     file.content_total_size, file.whole_share});
    }
    TRY(database_.execute_with((count == 1 ? write_one : write_many).c_str(), values));
    files = files.subspan(count);
  }
  return {};
}

void Index::forget(FileId file) {
  const std::scoped_lock lock(mutex_);
  if (forgotten_.size() < forgotten_max) forgotten_.insert(file);
}

Result<Index::Places> Index::find(ByteView multihash, FileId before, const Shares& shares) {
  const std::size_t wanted = before == any_file ? first_locations_max : later_locations_max;
  Places places;
  std::vector<Location>& found = places.locations;
  const auto collect = [&](const Record& record) {
    const BlockFact fact = BlockFact::of(record);
    if (!equal(fact.multihash, multihash)) return true;
    if (fact.share != 0) {
      places.is_shared =
          places.is_shared || (shares.contains(fact.share) && !withdrawn_.contains(fact.share));
      return true;
    }
    if (fact.at.file >= before) return before != 0;
    // A file that is there already came from a newer run.
    const auto place =
        std::ranges::lower_bound(found, fact.at.file, std::greater(), &Location::file);
    if (place == found.end() && found.size() == wanted) return false;
    if (place == found.end() || place->file != fact.at.file) found.insert(place, fact.at);
    if (found.size() > wanted) found.pop_back();
    return true;
  };
  const std::uint64_t hash = hash_of(multihash);
  const std::scoped_lock lock(mutex_);
  TRY(blocks_.find(hash, std::cref(collect)));
  if (found.size() == wanted) places.more_before = found.back().file;
  return places;
}

Result<bool> Index::is_shared(ByteView multihash, const Shares& shares) {
  return TRY(find(multihash, 0, shares)).is_shared;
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
                     row.count(8), withdrawn_.contains(row.integer(9)) ? 0 : row.integer(9)});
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

}  // namespace dagferry::repo
