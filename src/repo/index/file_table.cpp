#include "repo/index/file_table.hpp"

#include <algorithm>

namespace dagferry::repo {
namespace {

constexpr std::size_t forgotten_max = 1 << 16;
// Starting a statement costs as much as writing a file's record.
constexpr std::size_t files_per_statement = 32;

// A failure undoes the whole transaction, so OR FAIL spares the statement a journal of its own.
std::string statement_to_write(std::size_t files) {
  std::string sql = "INSERT OR FAIL INTO files VALUES (?,?,?,?,?,?,?,?,?,?)";
  while (--files > 0) sql += ", (?,?,?,?,?,?,?,?,?,?)";
  return sql +
         " ON CONFLICT DO UPDATE SET staging = excluded.staging, "
         "fingerprint = excluded.fingerprint, extent = excluded.extent, recipe = "
         "excluded.recipe, "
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

FileRecord FileTable::decode(const Row& row) const {
  const ByteView content = row.bytes(7);
  return {.id = row.integer(0),
          .path = row.text(1),
          .staging = row.text(2),
          .is_pack = row.integer(3) != 0,
          .fingerprint = Fingerprint::decode(as_text(row.bytes(4))),
          .extent = row.count(5),
          .import_method = row.text(6),
          .content = content.empty() ? Cid() : Cid::from_bytes(content).value_or(Cid()),
          .content_total_size = row.count(8),
          .whole_share = withdrawn_->contains(row.integer(9)) ? 0 : row.integer(9)};
}

FileTable::Files FileTable::select(const char* sql, Database::Parameters parameters,
                                   std::size_t count) {
  std::vector<FileRecord> files;
  TRY(database_->scan(sql, parameters, [&](const Row& row) {
    if (files.size() < count) files.push_back(decode(row));
    return files.size() < count;
  }));
  return files;
}

Result<FileId> FileTable::last_id() {
  FileId id = 0;
  TRY(database_->query("SELECT seq FROM sqlite_sequence WHERE name = 'files'", {},
                       [&id](const Row& row) { id = row.integer(0); }));
  return id;
}

Result<bool> FileTable::has_file(FileId id) {
  bool found = false;
  TRY(database_->query("SELECT 1 FROM files WHERE id = ?", {id},
                       [&found](const Row&) { found = true; }));
  return found;
}

FileTable::Files FileTable::files_from(FileId first, std::size_t count) {
  return select("SELECT * FROM files WHERE id >= ? ORDER BY id", {first}, count);
}

FileTable::Files FileTable::files_at(std::string_view path) {
  return select("SELECT * FROM files WHERE path = ? ORDER BY id DESC", {path});
}

FileTable::Files FileTable::files_in(const std::string& folder, std::size_t count) {
  std::vector<FileRecord> files;
  TRY(database_->query_folder("SELECT * FROM files WHERE path >= ? AND path < ? ORDER BY path, id",
                              1, folder, count,
                              [&](const Row& row) { files.push_back(decode(row)); }));
  return files;
}

// '0' follows '/'.
FileTable::Files FileTable::files_under(const std::string& path, std::size_t count) {
  return select("SELECT * FROM files WHERE path = ? OR (path >= ? AND path < ?)",
                {path, path + "/", path + "0"}, count);
}

FileTable::Files FileTable::packs_smaller_than(std::uint64_t bytes) {
  return select("SELECT * FROM files WHERE is_pack AND extent < ?", {bytes});
}

Result<void> FileTable::apply(const BlockIndex::Changes& changes) {
  for (const FileId id : std::exchange(forgotten_, {})) {
    TRY(database_->execute("DELETE FROM files WHERE id = ?", {id}));
  }
  TRY(write_records(changes.files));
  TRY(drop_records_outdated_by(changes.settled_files));
  return write_records(changes.settled_files);
}

Result<void> FileTable::drop_records_outdated_by(std::span<const FileRecord> files) {
  if (files.empty() || !TRY(has_others_among(*database_, files))) return {};
  for (const FileRecord& file : files) {
    // An import of another kind has other blocks, which may be on offer. Its record stays even if
    // the fingerprint is new, as it is after a mere chmod.
    TRY(database_->execute(
        "DELETE FROM files WHERE path = ?1 AND id != ?2 AND NOT is_pack AND iif(fingerprint = ?3, "
        "recipe = ?4 AND content = ?5, recipe = ?4 OR length(recipe) = 0 OR length(?4) = 0)",
        {file.path, file.id, file.fingerprint.encode(), file.import_method, file.content.bytes()}));
  }
  return {};
}

Result<void> FileTable::write_records(std::span<const FileRecord> files) {
  static const std::string write_one = statement_to_write(1);
  static const std::string write_many = statement_to_write(files_per_statement);
  std::vector<Database::Parameter> values;
  std::array<std::string, files_per_statement> fingerprints;
  while (!files.empty()) {
    const std::size_t count = files.size() < files_per_statement ? 1 : files_per_statement;
    values.clear();
    for (std::size_t at = 0; at < count; ++at) {
      const FileRecord& file = files[at];
      fingerprints.at(at) = file.fingerprint.encode();
      values.insert(values.end(),
                    {file.id, file.path, file.staging, std::int64_t{file.is_pack ? 1 : 0},
                     fingerprints.at(at), file.extent, file.import_method, file.content.bytes(),
                     file.content_total_size, file.whole_share});
    }
    TRY(database_->execute_with((count == 1 ? write_one : write_many).c_str(), values));
    files = files.subspan(count);
  }
  return {};
}

void FileTable::forget(FileId file) {
  if (forgotten_.size() < forgotten_max) forgotten_.insert(file);
}

Result<void> FileTable::set_fingerprint(FileId file, const Fingerprint& fingerprint) {
  return database_->execute("UPDATE files SET fingerprint = ? WHERE id = ?",
                            {fingerprint.encode(), file});
}

Result<void> FileTable::clear_whole_share(ShareId share) {
  return database_->execute("UPDATE files SET whole_share = 0 WHERE whole_share = ?", {share});
}

Result<void> FileTable::remove_files(const std::vector<FileId>& files) {
  return database_->transaction([&]() -> Result<void> {
    for (const FileId file : files)
      TRY(database_->execute("DELETE FROM files WHERE id = ?", {file}));
    return {};
  });
}

Result<void> FileTable::remove_files_under(const std::vector<std::string>& paths) {
  return database_->transaction([&]() -> Result<void> {
    for (const std::string& path : paths) {
      TRY(database_->execute("DELETE FROM files WHERE path = ? OR (path >= ? AND path < ?)",
                             {path, path + "/", path + "0"}));
    }
    return {};
  });
}

Result<void> FileTable::move_files_under(const std::string& from, const std::string& to) {
  return database_->execute(
      "UPDATE files SET path = CAST(?1 || substr(path, length(?2) + 1) AS BLOB) "
      "WHERE length(staging) = 0 AND (path = ?2 OR (path >= ?3 AND path < ?4))",
      {to, from, from + "/", from + "0"});
}

}  // namespace dagferry::repo
