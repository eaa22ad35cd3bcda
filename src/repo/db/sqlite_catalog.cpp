#include "repo/db/sqlite_catalog.hpp"

namespace dagferry::repo {
namespace {

constexpr const char* catalog_format_1 = R"(
  CREATE TABLE settings (name BLOB PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
  CREATE TABLE shares (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB, path BLOB, added INTEGER NOT NULL);
  CREATE INDEX shares_by_key ON shares (key);
  CREATE TABLE roots (
    share INTEGER, position INTEGER, cid BLOB NOT NULL, bytes INTEGER NOT NULL,
    complete INTEGER NOT NULL, PRIMARY KEY (share, position)) WITHOUT ROWID;
  CREATE TABLE outputs (
    path BLOB NOT NULL, request BLOB NOT NULL, root BLOB NOT NULL, checkpoint BLOB NOT NULL,
    position INTEGER NOT NULL, fingerprint BLOB NOT NULL, walked_to_end INTEGER NOT NULL,
    PRIMARY KEY (path, request));
)";

constexpr const char* catalog_format_2 = R"(
  ALTER TABLE shares ADD COLUMN attributes BLOB NOT NULL DEFAULT x'';
  ALTER TABLE shares ADD COLUMN saved_order INTEGER NOT NULL DEFAULT 0;
  CREATE INDEX shares_by_saved_order ON shares (saved_order);
  ALTER TABLE outputs ADD COLUMN attributes BLOB NOT NULL DEFAULT x'';
  CREATE TABLE written (
    path BLOB PRIMARY KEY, content BLOB NOT NULL, mode INTEGER NOT NULL,
    previous_content BLOB NOT NULL, previous_mode INTEGER NOT NULL,
    mode_to_restore INTEGER NOT NULL) WITHOUT ROWID;
)";

// A format of its own, so that a program which would serve private roots openly refuses the repo.
constexpr const char* catalog_format_3 = R"(
  ALTER TABLE shares ADD COLUMN is_private INTEGER NOT NULL DEFAULT 0;
  CREATE TABLE deliveries (
    transfer BLOB UNIQUE, share INTEGER UNIQUE, root BLOB NOT NULL, sender BLOB NOT NULL,
    path BLOB NOT NULL, is_pending INTEGER NOT NULL);
  CREATE TABLE grants (
    label BLOB PRIMARY KEY, root BLOB NOT NULL, peer BLOB NOT NULL, secret BLOB NOT NULL,
    created INTEGER NOT NULL, expires INTEGER NOT NULL, is_of_send INTEGER NOT NULL,
    name BLOB NOT NULL) WITHOUT ROWID;
  ALTER TABLE shares ADD COLUMN profile BLOB NOT NULL DEFAULT x'';
  ALTER TABLE shares ADD COLUMN versions INTEGER NOT NULL DEFAULT 1;
  ALTER TABLE shares ADD COLUMN is_copied INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE shares ADD COLUMN members INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE roots ADD COLUMN created INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE roots ADD COLUMN sequence INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE roots ADD COLUMN version_attributes BLOB NOT NULL DEFAULT x'';
  ALTER TABLE roots ADD COLUMN has_omissions INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE outputs ADD COLUMN saved INTEGER NOT NULL DEFAULT 0;
  CREATE TABLE former_versions (
    cid BLOB, share INTEGER, attributes BLOB NOT NULL, PRIMARY KEY (cid, share)) WITHOUT ROWID;
  CREATE TABLE sequences (
    name BLOB, path BLOB, sequence INTEGER NOT NULL, PRIMARY KEY (name, path)) WITHOUT ROWID;
  CREATE INDEX unconfirmed ON written (path)
    WHERE length(previous_content) > 0 OR previous_mode != -1 OR mode_to_restore != -1;
)";

constexpr std::int64_t never_expires = INT64_MAX;

std::int64_t flag(bool value) { return value ? 1 : 0; }

Cid cid_in(const Row& row, int column) {
  return Cid::from_bytes(row.bytes(column)).value_or(Cid());
}

std::optional<Time> time_in(const Row& row, int column) {
  if (row.integer(column) == 0) return std::nullopt;
  return Time(Time::duration(row.integer(column)));
}

Time time_of_saving() {
  return std::chrono::floor<Time::duration>(std::chrono::system_clock::now());
}

Result<void> save_roots(Database& database, ShareRecord& share) {
  if (!share.name().empty() && !share.roots.empty()) {
    TRY(database.execute(
        "INSERT OR REPLACE INTO former_versions SELECT cid, share, version_attributes FROM roots "
        "WHERE share = ? AND sequence < ? AND length(version_attributes) > 0 ORDER BY sequence",
        {share.id, share.roots.back().sequence}));
  }
  TRY(database.execute("DELETE FROM roots WHERE share = ?", {share.id}));
  std::int64_t position = 0;
  for (RootRecord& root : share.roots) {
    const Time created = root.created.value_or(time_of_saving());
    root.created = created;
    TRY(database.execute("INSERT INTO roots VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                         {share.id, position++, root.cid.bytes(), root.bytes, flag(root.complete),
                          created.time_since_epoch().count(), root.sequence,
                          root.attributes.bytes(), flag(root.has_omissions)}));
  }
  return {};
}

template <typename T>
std::optional<T> first_of(std::vector<T> all) {
  if (all.empty()) return std::nullopt;
  return std::move(all.front());
}

}  // namespace

Result<std::unique_ptr<SqliteCatalog>> SqliteCatalog::open(FileSystem& file_system,
                                                           const std::string& path,
                                                           const Notify& notify) {
  return std::make_unique<SqliteCatalog>(TRY(Database::open_or_salvage(
      file_system, path, {catalog_format_1, catalog_format_2, catalog_format_3}, notify)));
}

Result<std::optional<std::int64_t>> SqliteCatalog::setting(std::string_view name) {
  std::optional<std::int64_t> value;
  const auto database = database_.lock();
  TRY(database->query("SELECT value FROM settings WHERE name = ?", {name},
                      [&](const Row& row) { value = row.integer(0); }));
  return value;
}

Result<void> SqliteCatalog::set_setting(std::string_view name, std::int64_t value) {
  const auto database = database_.lock();
  return database->execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", {name, value});
}

Result<ShareId> SqliteCatalog::begin_share() {
  const auto database = database_.lock();
  TRY(database->execute("INSERT INTO shares (added) VALUES (0)"));
  return database->last_row_id();
}

Result<void> SqliteCatalog::skip_share_ids(ShareId up_to) {
  const auto database = database_.lock();
  ShareId last = 0;
  TRY(database->query("SELECT seq FROM sqlite_sequence WHERE name = 'shares'", {},
                      [&last](const Row& row) { last = row.integer(0); }));
  if (last >= up_to) return {};
  return database->transaction([&]() -> Result<void> {
    TRY(database->execute("DELETE FROM sqlite_sequence WHERE name = 'shares'"));
    return database->execute("INSERT INTO sqlite_sequence VALUES ('shares', ?)", {up_to});
  });
}

Result<void> SqliteCatalog::adopt_orphaned_roots() {
  const Shares orphaned =
      TRY(select_ids("SELECT share FROM roots WHERE share NOT IN (SELECT id FROM shares)", {}));
  const auto database = database_.lock();
  return database->transaction([&]() -> Result<void> {
    for (const ShareId id : orphaned) {
      TRY(database->execute("INSERT INTO shares (id, key, path, added) VALUES (?, ?, x'', 0)",
                            {id, ShareKey::remainder(id).encode()}));
    }
    return {};
  });
}

Result<void> SqliteCatalog::save_share(ShareRecord& share) {
  const auto database = database_.lock();
  return database->transaction([&]() -> Result<void> {
    if (share.id == 0) {
      TRY(database->execute("INSERT INTO shares (added) VALUES (0)"));
      share.id = database->last_row_id();
    }
    TRY(database->execute(
        "UPDATE shares SET key = ?, path = ?, added = added OR ?, attributes = ?, "
        "is_private = is_private OR ?, profile = ?, versions = ?, is_copied = ?, members = ?, "
        "saved_order = (SELECT max(saved_order) + 1 FROM shares) WHERE id = ?",
        {share.key.encode(), share.path, flag(share.added), share.attributes.bytes(),
         flag(share.is_private), share.profile, std::int64_t{share.versions}, flag(share.is_copied),
         std::int64_t{std::to_underlying(share.members)}, share.id}));
    return save_roots(*database, share);
  });
}

Result<void> SqliteCatalog::set_members(ShareId id, Members members) {
  const auto database = database_.lock();
  return database->transaction([&]() -> Result<void> {
    TRY(database->execute("DELETE FROM former_versions WHERE share = ?", {id}));
    return database->execute("UPDATE shares SET members = ? WHERE id = ?",
                             {std::int64_t{std::to_underlying(members)}, id});
  });
}

Result<void> SqliteCatalog::make_private(ShareId id) {
  const auto database = database_.lock();
  return database->execute("UPDATE shares SET is_private = 1 WHERE id = ?", {id});
}

Result<void> SqliteCatalog::remove_share(ShareId id) {
  const auto database = database_.lock();
  return database->transaction([&]() -> Result<void> {
    TRY(database->execute("DELETE FROM roots WHERE share = ?", {id}));
    TRY(database->execute("DELETE FROM former_versions WHERE share = ?", {id}));
    return database->execute("DELETE FROM shares WHERE id = ?", {id});
  });
}

Result<bool> SqliteCatalog::remove_unless_added(ShareId id) {
  if (!TRY(select_ids("SELECT id FROM shares WHERE id = ? AND added", {id})).empty()) return false;
  TRY(remove_share(id));
  return true;
}

Result<std::vector<ShareRecord>> SqliteCatalog::select_shares(const char* sql,
                                                              Database::Parameters parameters) {
  std::vector<ShareRecord> shares;
  const auto database = database_.lock();
  TRY(database->query(sql, parameters, [&](const Row& row) {
    shares.push_back({row.integer(0),
                      ShareKey::decode(row.text(1)),
                      row.text(2),
                      row.integer(3) != 0,
                      {},
                      cid_in(row, 4),
                      row.integer(6) != 0,
                      row.text(7),
                      static_cast<std::uint32_t>(row.count(8)),
                      row.integer(9) != 0,
                      static_cast<Members>(row.integer(10))});
  }));
  for (ShareRecord& share : shares) {
    const auto add_root = [&](const Row& row) {
      share.roots.push_back({cid_in(row, 2), row.count(3), row.integer(4) != 0, time_in(row, 5),
                             row.count(6), cid_in(row, 7), row.integer(8) != 0});
    };
    TRY(database->query("SELECT * FROM roots WHERE share = ? ORDER BY position", {share.id},
                        add_root));
  }
  return shares;
}

Result<std::optional<ShareRecord>> SqliteCatalog::find_share(const ShareKey& key) {
  return first_of(TRY(select_shares("SELECT * FROM shares WHERE key = ? LIMIT 1", {key.encode()})));
}

Result<std::vector<ShareRecord>> SqliteCatalog::shares() {
  return select_shares("SELECT * FROM shares WHERE key IS NOT NULL ORDER BY id", {});
}

Result<std::vector<ShareRecord>> SqliteCatalog::named_shares() {
  const std::string prefix = ShareKey::name("").encode();
  return select_shares("SELECT * FROM shares WHERE key > ? AND key < ? ORDER BY id",
                       {prefix, prefix + '\xff'});
}

Result<Shares> SqliteCatalog::select_ids(const char* sql, Database::Parameters parameters) {
  Shares ids;
  const auto database = database_.lock();
  TRY(database->query(sql, parameters, [&](const Row& row) { ids.insert(row.integer(0)); }));
  return ids;
}

Result<Shares> SqliteCatalog::published_shares() {
  Shares ids;
  const auto database = database_.lock();
  TRY(database->query("SELECT id, key, path FROM shares WHERE added AND NOT is_private", {},
                      [&ids](const Row& row) {
                        const ShareRecord share{row.integer(0), ShareKey::decode(row.text(1)),
                                                row.text(2), true};
                        if (share.is_published()) ids.insert(share.id);
                      }));
  return ids;
}

Result<Shares> SqliteCatalog::private_shares() {
  return select_ids("SELECT id FROM shares WHERE is_private", {});
}

Result<Shares> SqliteCatalog::shares_pushed_by(std::string_view peer) {
  const std::string prefix = ShareKey::push(peer, "").encode();
  return select_ids("SELECT id FROM shares WHERE key > ? AND key < ?", {prefix, prefix + '\xff'});
}

Result<std::vector<AttributedTree>> SqliteCatalog::attributed_shares() {
  std::vector<AttributedTree> trees;
  const auto database = database_.lock();
  TRY(database->query(
      "SELECT cid, iif(sequence > 0, version_attributes, attributes) AS own, id, key "
      "FROM shares JOIN roots ON share = id WHERE length(own) > 0 "
      "ORDER BY saved_order DESC, position",
      {}, [&trees](const Row& row) {
        trees.push_back({cid_in(row, 0), cid_in(row, 1), row.integer(2),
                         ShareKey::decode(row.text(3)).kind() == ShareKey::Kind::push});
      }));
  return trees;
}

Result<std::vector<AttributedTree>> SqliteCatalog::former_versions(const Cid& root) {
  std::vector<AttributedTree> trees;
  TRY(database_.lock()->query(
      "SELECT attributes, share FROM former_versions WHERE cid = ?", {root.bytes()},
      [&](const Row& row) { trees.push_back({root, cid_in(row, 0), row.integer(1)}); }));
  return trees;
}

Result<std::uint64_t> SqliteCatalog::sequence(std::string_view name, std::string_view path) {
  std::uint64_t found = 0;
  TRY(database_.lock()->query("SELECT sequence FROM sequences WHERE name = ? AND path = ?",
                              {name, path}, [&found](const Row& row) { found = row.count(0); }));
  return found;
}

Result<void> SqliteCatalog::set_sequence(std::string_view name, std::string_view path,
                                         std::uint64_t sequence) {
  return database_.lock()->execute("INSERT OR REPLACE INTO sequences VALUES (?, ?, ?)",
                                   {name, path, sequence});
}

Result<bool> SqliteCatalog::forget_copies(std::string_view name) {
  bool found = false;
  const auto database = database_.lock();
  TRY(database->query("SELECT 1 FROM sequences WHERE name = ? AND length(path) > 0", {name},
                      [&found](const Row&) { found = true; }));
  if (found)
    TRY(database->execute("DELETE FROM sequences WHERE name = ? AND length(path) > 0", {name}));
  return found;
}

Result<Shares> SqliteCatalog::abandoned_shares() {
  return select_ids("SELECT id FROM shares WHERE key IS NULL", {});
}

Result<Shares> SqliteCatalog::outdated_shares(std::string_view path,
                                              const std::multiset<ShareKey>& in_use) {
  Shares ids;
  for (const ShareRecord& share :
       TRY(select_shares("SELECT * FROM shares WHERE path = ? AND NOT added", {path}))) {
    if (share.name().empty() && !in_use.contains(share.key)) ids.insert(share.id);
  }
  return ids;
}

Result<std::vector<GrantRecord>> SqliteCatalog::grants() {
  std::vector<GrantRecord> grants;
  const auto database = database_.lock();
  TRY(database->query("SELECT * FROM grants ORDER BY label", {}, [&grants](const Row& row) {
    const auto time_at = [&row](int column) { return Time(Time::duration(row.integer(column))); };
    grants.push_back({row.text(0), cid_in(row, 1), row.text(2), row.text(3), time_at(4),
                      row.integer(5) == never_expires ? std::nullopt : std::optional(time_at(5)),
                      row.integer(6) != 0, row.text(7)});
  }));
  return grants;
}

Result<void> SqliteCatalog::add_grant(const GrantRecord& grant) {
  const auto database = database_.lock();
  return database->execute(
      "INSERT INTO grants VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
      {grant.label, grant.root.bytes(), grant.peer, grant.secret,
       grant.created.time_since_epoch().count(),
       grant.expires ? grant.expires->time_since_epoch().count() : never_expires,
       flag(grant.is_of_send), grant.name});
}

Result<void> SqliteCatalog::remove_grant(std::string_view label) {
  const auto database = database_.lock();
  return database->execute("DELETE FROM grants WHERE label = ?", {label});
}

Result<std::vector<OutputRecord>> SqliteCatalog::select_outputs(const char* sql,
                                                                Database::Parameters parameters) {
  std::vector<OutputRecord> outputs;
  const auto database = database_.lock();
  TRY(database->query(sql, parameters, [&](const Row& row) {
    outputs.push_back({row.text(0), row.text(1), cid_in(row, 2), to_bytes(row.bytes(3)),
                       row.count(4), row.text(5), row.integer(6) != 0, cid_in(row, 7),
                       time_in(row, 8)});
  }));
  return outputs;
}

Result<std::optional<OutputRecord>> SqliteCatalog::output(std::string_view path,
                                                          std::string_view request) {
  return first_of(
      TRY(select_outputs("SELECT * FROM outputs WHERE path = ? AND request = ?", {path, request})));
}

Result<std::vector<OutputRecord>> SqliteCatalog::outputs() {
  return select_outputs("SELECT * FROM outputs ORDER BY rowid", {});
}

Result<std::vector<OutputRecord>> SqliteCatalog::outputs_at(std::string_view path) {
  return select_outputs("SELECT * FROM outputs WHERE path = ? ORDER BY rowid", {path});
}

Result<void> SqliteCatalog::remove_output(const OutputRecord& output) {
  const auto database = database_.lock();
  return database->transaction([&]() -> Result<void> {
    TRY(database->execute("DELETE FROM outputs WHERE path = ? AND request = ?",
                          {output.path, output.request}));
    if (output.path.empty()) return {};
    // The manifest's entries stay while an output at, above or under this path may need them.
    // That is asked first, or SQLite would visit every entry.
    bool is_needed = false;
    TRY(database->query(
        "SELECT 1 FROM outputs WHERE (path >= ?1 AND path < ?2) OR (length(path) > 0 AND "
        "substr(?1, 1, length(path)) = path AND substr(?1, length(path) + 1, 1) = x'2f') LIMIT 1",
        {output.path + "/", output.path + "0"}, [&is_needed](const Row&) { is_needed = true; }));
    if (is_needed) return {};
    return database->execute("DELETE FROM written WHERE path = ? OR (path >= ? AND path < ?)",
                             {output.path, output.path + "/", output.path + "0"});
  });
}

Result<void> SqliteCatalog::save_output(const OutputRecord& output) {
  const auto database = database_.lock();
  return database->transaction([&]() -> Result<void> {
    if (!output.path.empty()) {
      TRY(database->execute(
          "DELETE FROM outputs WHERE path = ?1 AND substr(request, -length(?2)) = ?2",
          {output.path, OutputRecord::request_of_push({})}));
      TRY(database->execute(
          "UPDATE outputs SET walked_to_end = 0, checkpoint = x'' WHERE path = ? AND request != ?",
          {output.path, output.request}));
    }
    return database->execute(
        "INSERT OR REPLACE INTO outputs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        {output.path, output.request, output.root.bytes(), ByteView(output.checkpoint),
         output.position, output.fingerprint, flag(output.walked_to_end), output.attributes.bytes(),
         time_of_saving().time_since_epoch().count()});
  });
}

}  // namespace dagferry::repo
