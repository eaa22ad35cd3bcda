#include "postgres/catalog.hpp"

#include "dagferry/text.hpp"

namespace dagferry::postgres {
namespace {

using News = Fleet::News;
using storage::AttributedTree;
using storage::GrantRecord;
using storage::OutputRecord;
using storage::ShareKey;
using storage::ShareRecord;
using storage::Shares;

constexpr std::int64_t never_expires = INT64_MAX;

Cid cid_in(const Row& row, int column) {
  return Cid::from_bytes(row.bytes(column)).value_or(Cid());
}
Time time_in(const Row& row, int column) { return Time(Time::duration(row.integer(column))); }
std::int64_t stored(Time time) { return time.time_since_epoch().count(); }
Time time_of_saving() {
  return std::chrono::floor<Time::duration>(std::chrono::system_clock::now());
}

OutputRecord output_in(const Row& row) {
  return {.request = row.text(0),
          .root = cid_in(row, 1),
          .checkpoint = to_bytes(row.bytes(2)),
          .walked_to_end = row.flag(3),
          .attributes = cid_in(row, 4),
          .saved = time_in(row, 5)};
}

Result<void> save_roots(Connection& connection, ShareRecord& share) {
  if (!share.name().empty() && !share.roots.empty()) {
    TRY(
        connection.run("INSERT INTO former_versions SELECT DISTINCT ON (cid) cid, share, "
                       "version_attributes FROM roots "
                       "WHERE share = $1 AND sequence < $2 AND version_attributes <> '' ORDER BY "
                       "cid, sequence DESC "
                       "ON CONFLICT (cid, share) DO UPDATE SET attributes = excluded.attributes",
                       {share.id, share.roots.back().sequence}));
  }
  TRY(connection.run("DELETE FROM roots WHERE share = $1", {share.id}));
  std::int64_t position = 0;
  for (storage::RootRecord& root : share.roots) {
    const Time created = root.created.value_or(time_of_saving());
    root.created = created;
    TRY(connection.run(
        "INSERT INTO roots VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        {share.id, position++, root.cid.bytes(), root.bytes, root.complete, stored(created),
         root.sequence, root.attributes.bytes(), root.has_omissions}));
  }
  return {};
}

}  // namespace

Result<storage::ShareId> Catalog::begin_share() {
  return fleet_->pool().number("INSERT INTO shares DEFAULT VALUES RETURNING id");
}

Result<void> Catalog::skip_share_ids(ShareId up_to) {
  return fleet_->write(
      News::no, "SELECT setval('shares_id_seq', $1) FROM shares_id_seq WHERE last_value < $1",
      {up_to});
}

Result<void> Catalog::save_share(ShareRecord& share) {
  const std::string& key = share.key.encode();
  const bool is_new = share.id == 0;
  if (is_new && !share.was_pushed()) share.id = TRY(begin_share());
  return fleet_->write(
      share.is_unfinished_push() ? News::no : News::yes,
      [&](Connection& connection) -> Result<void> {
        // Two nodes that get the same push must fill the same share.
        if (is_new && share.was_pushed()) {
          share.id =
              TRY(connection.number("INSERT INTO shares (push_key) VALUES ($1) ON CONFLICT "
                                    "(push_key) DO UPDATE SET push_key = $1 RETURNING id",
                                    {key}));
        }
        const std::uint64_t count = TRY(connection.run(
            "UPDATE shares SET key = $2, path = $3, added = added OR $4, attributes = $5, "
            "is_private = is_private OR $6, "
            "profile = $7, versions = $8, is_copied = $9, members = $10, node = $11, saved_order = "
            "nextval('saved_order') WHERE id = $1",
            {share.id, key, share.path, share.added, share.attributes.bytes(), share.is_private,
             share.profile, std::int64_t{share.versions}, share.is_copied,
             std::int64_t{std::to_underlying(share.members)}, fleet_->node()}));
        if (count == 0)
          return fail(ErrorCode::unavailable,
                      "another node has removed the root meanwhile; try again");
        return save_roots(connection, share);
      });
}

Result<void> Catalog::make_private(ShareId id) {
  return fleet_->write(News::yes, "UPDATE shares SET is_private = true WHERE id = $1", {id});
}

Result<void> Catalog::remove_share(ShareId id) {
  return fleet_->write(News::yes, "DELETE FROM shares WHERE id = $1", {id});
}

Result<bool> Catalog::remove_unless_added(ShareId id) {
  TRY(fleet_->write(News::no, "DELETE FROM shares WHERE id = $1 AND NOT added", {id}));
  return TRY(fleet_->pool().run("SELECT FROM shares WHERE id = $1", {id})) == 0;
}

Result<void> Catalog::set_members(ShareId id, storage::Members members) {
  return fleet_->write(News::no,
                       "WITH gone AS (DELETE FROM former_versions WHERE share = $1) UPDATE shares "
                       "SET members = $2 WHERE id = $1",
                       {id, std::int64_t{std::to_underlying(members)}});
}

Result<std::vector<ShareRecord>> Catalog::select_shares(std::string_view condition,
                                                        Parameters parameters) {
  const std::string sql = fmt::format(
      "SELECT id, key, path, added, attributes, is_private, profile, versions, is_copied, members, "
      "cid, bytes, complete, "
      "created, sequence, version_attributes, has_omissions FROM shares LEFT JOIN roots ON share = "
      "id WHERE {} ORDER BY id, position",
      condition);
  std::vector<ShareRecord> shares;
  TRY(fleet_->pool().run(sql.c_str(), parameters, [&shares](const Row& row) {
    if (shares.empty() || shares.back().id != row.integer(0)) {
      shares.push_back({row.integer(0),
                        ShareKey::decode(row.text(1)),
                        row.text(2),
                        row.flag(3),
                        {},
                        cid_in(row, 4),
                        row.flag(5),
                        row.text(6),
                        static_cast<std::uint32_t>(row.count(7)),
                        row.flag(8),
                        static_cast<storage::Members>(row.count(9))});
    }
    if (row.bytes(10).empty()) return;
    shares.back().roots.push_back({cid_in(row, 10), row.count(11), row.flag(12), time_in(row, 13),
                                   row.count(14), cid_in(row, 15), row.flag(16)});
  }));
  return shares;
}

Result<std::optional<ShareRecord>> Catalog::find_share(const ShareKey& key) {
  std::vector<ShareRecord> found = TRY(select_shares("key = $1", {key.encode()}));
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

Result<std::vector<ShareRecord>> Catalog::shares() { return select_shares("key IS NOT NULL", {}); }

Result<std::vector<ShareRecord>> Catalog::named_shares() {
  return select_shares("position($1 IN key) = 1", {ShareKey::name("").encode()});
}

Result<Shares> Catalog::select_ids(const char* sql, Parameters parameters) {
  Shares ids;
  TRY(fleet_->pool().run(sql, parameters, [&ids](const Row& row) { ids.insert(row.integer(0)); }));
  return ids;
}

Result<Shares> Catalog::published_shares() {
  return select_ids(
      "SELECT id FROM shares WHERE added AND NOT is_private AND (push_key IS NULL OR path = '')");
}

Result<Shares> Catalog::private_shares() {
  return select_ids("SELECT id FROM shares WHERE is_private");
}
Result<Shares> Catalog::abandoned_shares() {
  return select_ids("SELECT id FROM shares WHERE key IS NULL");
}

Result<Shares> Catalog::shares_pushed_by(std::string_view peer) {
  const std::string prefix = ShareKey::push(peer, "").encode();
  return select_ids("SELECT id FROM shares WHERE push_key > $1 AND push_key < $2",
                    {prefix, prefix + '\xff'});
}

// Another node may be serving its own path of that name.
Result<Shares> Catalog::outdated_shares(std::string_view path,
                                        const std::multiset<ShareKey>& in_use) {
  Shares ids;
  for (const ShareRecord& share :
       TRY(select_shares("path = $1 AND node = $2 AND NOT added", {path, fleet_->node()}))) {
    if (share.name().empty() && !in_use.contains(share.key)) ids.insert(share.id);
  }
  return ids;
}

Result<std::vector<AttributedTree>> Catalog::attributed_shares() {
  return fleet_->pool().select(
      "SELECT cid, own, id, push_key IS NOT NULL FROM shares JOIN roots ON share = id, "
      "LATERAL (SELECT CASE WHEN sequence > 0 THEN version_attributes ELSE attributes END AS own) "
      "AS chosen "
      "WHERE own <> '' ORDER BY saved_order DESC, position",
      {}, [](const Row& row) {
        return AttributedTree{cid_in(row, 0), cid_in(row, 1), row.integer(2), row.flag(3)};
      });
}

Result<std::vector<AttributedTree>> Catalog::former_versions(const Cid& root) {
  return fleet_->pool().select(
      "SELECT attributes, share FROM former_versions WHERE cid = $1", {root.bytes()},
      [&root](const Row& row) { return AttributedTree{root, cid_in(row, 0), row.integer(1)}; });
}

Result<std::uint64_t> Catalog::sequence(std::string_view name, std::string_view path) {
  if (!path.empty()) return local_->sequence(name, path);
  return static_cast<std::uint64_t>(
      TRY(fleet_->pool().number("SELECT sequence FROM sequences WHERE name = $1", {name})));
}

Result<void> Catalog::set_sequence(std::string_view name, std::string_view path,
                                   std::uint64_t sequence) {
  if (!path.empty()) return local_->set_sequence(name, path, sequence);
  return fleet_->write(
      News::no,
      "INSERT INTO sequences VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET sequence = $2",
      {name, sequence});
}

Result<std::vector<GrantRecord>> Catalog::grants() {
  return fleet_->pool().select("SELECT * FROM grants ORDER BY label", {}, [](const Row& row) {
    return GrantRecord{
        row.text(0),
        cid_in(row, 1),
        row.text(2),
        row.text(3),
        time_in(row, 4),
        row.integer(5) == never_expires ? std::nullopt : std::optional(time_in(row, 5)),
        row.flag(6),
        row.text(7)};
  });
}

Result<void> Catalog::add_grant(const GrantRecord& grant) {
  return fleet_->write(News::yes, [&grant](Connection& connection) -> Result<void> {
    const std::uint64_t count = TRY(connection.run(
        "INSERT INTO grants VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (label) DO UPDATE "
        "SET label = $1 "
        "WHERE (grants.*) = (excluded.*)",
        {grant.label, grant.root.bytes(), grant.peer, grant.secret, stored(grant.created),
         grant.expires ? stored(*grant.expires) : never_expires, grant.is_of_send, grant.name}));
    if (count > 0) return {};
    return fail(ErrorCode::exists, "there is a grant {} already", quote(grant.label));
  });
}

Result<void> Catalog::remove_grant(std::string_view label) {
  return fleet_->write(News::yes, "DELETE FROM grants WHERE label = $1", {label});
}

Result<void> Catalog::save_output(const OutputRecord& output) {
  if (!output.path.empty()) return local_->save_output(output);
  return fleet_->write(
      News::no,
      "INSERT INTO outputs VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (request) DO UPDATE SET "
      "checkpoint = $3, walked_to_end = $4, attributes = $5, saved = $6",
      {output.request, output.root.bytes(), ByteView(output.checkpoint), output.walked_to_end,
       output.attributes.bytes(), stored(time_of_saving())});
}

Result<void> Catalog::remove_output(const OutputRecord& output) {
  if (!output.path.empty()) return local_->remove_output(output);
  return fleet_->write(News::no, "DELETE FROM outputs WHERE request = $1", {output.request});
}

Result<std::optional<OutputRecord>> Catalog::output(std::string_view path,
                                                    std::string_view request) {
  if (!path.empty()) return local_->output(path, request);
  std::vector<OutputRecord> found =
      TRY(fleet_->pool().select("SELECT * FROM outputs WHERE request = $1", {request}, output_in));
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

Result<std::vector<OutputRecord>> Catalog::outputs_at(std::string_view path) {
  if (!path.empty()) return local_->outputs_at(path);
  return fleet_->pool().select("SELECT * FROM outputs ORDER BY saved", {}, output_in);
}

Result<std::vector<OutputRecord>> Catalog::outputs() {
  std::vector<OutputRecord> all = TRY(local_->outputs());
  std::ranges::move(TRY(outputs_at("")), std::back_inserter(all));
  std::ranges::stable_sort(all, {}, &OutputRecord::saved);
  return all;
}

}  // namespace dagferry::postgres
