#include "repo/db/manifest.hpp"

#include <deque>

namespace dagferry::repo {
namespace {

constexpr std::int64_t no_mode = -1;
// Starting a statement costs as much as writing a row.
constexpr std::size_t entries_per_statement = 32;

constexpr const char* or_replace_row =
    " ON CONFLICT DO UPDATE SET content = excluded.content, mode = excluded.mode, "
    "previous_content = excluded.previous_content, previous_mode = excluded.previous_mode, "
    "mode_to_restore = excluded.mode_to_restore";

std::string encode_content(const Content& content) {
  if (content.kind == Content::Kind::none) return {};
  std::string stored(1, static_cast<char>(content.kind));
  stored.append(as_text(content.cid.bytes())).append(content.target);
  return stored;
}

Content decode_content(ByteView stored) {
  if (stored.empty()) return {};
  const auto kind = static_cast<Content::Kind>(take(stored, 1).front());
  if (kind == Content::Kind::symlink) return {.kind = kind, .target = std::string(as_text(stored))};
  return {kind, stored.empty() ? Cid() : Cid::from_bytes(stored).value_or(Cid())};
}

std::int64_t encode_mode(std::optional<mode_t> mode) {
  return mode ? std::int64_t{*mode} : no_mode;
}

std::optional<mode_t> decode_mode(std::int64_t stored) {
  return stored == no_mode ? std::nullopt : std::optional(static_cast<mode_t>(stored));
}

Written decode_written(const Row& row) {
  return {row.text(0),
          decode_content(row.bytes(1)),
          decode_mode(row.integer(2)),
          decode_content(row.bytes(3)),
          decode_mode(row.integer(4)),
          decode_mode(row.integer(5))};
}

// A failure undoes the whole transaction, so OR FAIL spares the statement a journal of its own.
std::string statement_to_save(std::size_t entries) {
  std::string sql = "INSERT OR FAIL INTO written VALUES (?,?,?,?,?,?)";
  while (--entries > 0) sql += ", (?,?,?,?,?,?)";
  return sql + or_replace_row;
}

}  // namespace

Result<std::optional<Written>> Manifest::find(const std::string& path) {
  std::optional<Written> found;
  const auto database = database_->lock();
  TRY(database->query("SELECT * FROM written WHERE path = ?", {path},
                      [&](const Row& row) { found = decode_written(row); }));
  return found;
}

Result<std::vector<Written>> Manifest::find_in(const std::string& folder, std::size_t count) {
  std::vector<Written> found;
  TRY(database_->lock()->query_folder(
      "SELECT * FROM written WHERE path >= ? AND path < ? ORDER BY path", 0, folder, count,
      [&found](const Row& row) { found.push_back(decode_written(row)); }));
  return found;
}

Result<std::vector<Written>> Manifest::find_unconfirmed(const std::string& folder,
                                                        const std::string& after,
                                                        std::size_t count) {
  std::vector<Written> found;
  TRY(database_->lock()->query(
      "SELECT * FROM written INDEXED BY unconfirmed "
      "WHERE path > ? AND path < ? AND "
      "(length(previous_content) > 0 OR previous_mode != -1 OR mode_to_restore != -1) "
      "ORDER BY path LIMIT ?",
      {std::max(after, folder + "/"), folder + "0", count},
      [&found](const Row& row) { found.push_back(decode_written(row)); }));
  return found;
}

Result<void> Manifest::save(std::span<const Written> entries) {
  static const std::string save_one = statement_to_save(1);
  static const std::string save_many = statement_to_save(entries_per_statement);
  if (entries.empty()) return {};
  const auto database = database_->lock();
  return database->transaction([&]() -> Result<void> {
    while (!entries.empty()) {
      const std::size_t count = entries.size() < entries_per_statement ? 1 : entries_per_statement;
      std::deque<std::string> contents;
      std::vector<Database::Parameter> values;
      for (const Written& entry : entries.first(count)) {
        values.insert(
            values.end(),
            {entry.path, contents.emplace_back(encode_content(entry.content)),
             encode_mode(entry.mode), contents.emplace_back(encode_content(entry.previous_content)),
             encode_mode(entry.previous_mode), encode_mode(entry.mode_to_restore)});
      }
      TRY(database->execute_with((count == 1 ? save_one : save_many).c_str(), values));
      entries = entries.subspan(count);
    }
    return {};
  });
}

// '0' follows '/'.
Result<void> Manifest::confirm(const std::string& path) {
  const auto database = database_->lock();
  return database->execute(
      "UPDATE written INDEXED BY unconfirmed "
      "SET previous_content = x'', previous_mode = -1, mode_to_restore = -1 "
      "WHERE path >= ?1 AND path < ?3 AND (path = ?1 OR path >= ?2) AND "
      "(length(previous_content) > 0 OR previous_mode != -1 OR mode_to_restore != -1)",
      {path, path + "/", path + "0"});
}

Result<void> Manifest::remove(std::span<const std::string> paths) {
  const auto database = database_->lock();
  return database->transaction([&]() -> Result<void> {
    for (const std::string& path : paths) {
      TRY(database->execute("DELETE FROM written WHERE path = ? OR (path >= ? AND path < ?)",
                            {path, path + "/", path + "0"}));
    }
    return {};
  });
}

Result<void> Manifest::copy(const std::string& from, const std::string& to) {
  const auto database = database_->lock();
  static const std::string sql =
      std::string(
          "INSERT INTO written SELECT CAST(?1 || substr(path, length(?2) + 1) AS BLOB), content, "
          "mode, "
          "previous_content, previous_mode, mode_to_restore FROM written "
          "WHERE path = ?2 OR (path >= ?3 AND path < ?4)") +
      or_replace_row + " WHERE path != ?1 OR length(previous_content) = 0";
  return database->execute(sql.c_str(), {to, from, from + "/", from + "0"});
}

}  // namespace dagferry::repo
