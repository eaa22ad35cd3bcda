#include "postgres/segment_table.hpp"

#include <sodium.h>

namespace dagferry::postgres {

// Under a secret, so that a peer cannot make many blocks with one key.
std::int64_t SegmentTable::key_of(ByteView multihash) const {
  std::array<std::uint8_t, crypto_shorthash_siphash24_BYTES> hash{};
  crypto_shorthash_siphash24(hash.data(), multihash.data(), multihash.size(),
                             fleet_->secret().data());
  return static_cast<std::int64_t>(read_big_endian_word(hash));
}

Result<void> SegmentTable::insert(Connection& connection,
                                  const std::vector<Segment>& segments) const {
  if (segments.empty()) return {};
  std::array<std::vector<std::int64_t>, 5> columns;
  auto& [files, shares, firsts, lasts, keys] = columns;
  std::vector<std::string> entries;
  for (const Segment& segment : segments) {
    files.push_back(segment.file);
    shares.push_back(segment.share);
    entries.emplace_back(as_text(segment.encoded));
    firsts.push_back(std::ssize(keys) + 1);
    for (const Segment::Entry& entry : segment.entries())
      keys.push_back(key_of(as_bytes(entry.multihash)));
    lasts.push_back(std::ssize(keys));
  }
  TRY(
      connection.run("WITH added AS (INSERT INTO segments (file, share, keys, entries) SELECT "
                     "file, share, $6[first:last], entries "
                     "FROM unnest($1, $2, $3, $4, $5) AS given (file, share, first, last, entries) "
                     "RETURNING id, keys) "
                     "INSERT INTO block_keys SELECT unnest(keys), id FROM added ORDER BY 1",
                     {files, shares, firsts, lasts, entries, keys}));
  return {};
}

Result<void> SegmentTable::remove(Connection& connection, std::string_view condition,
                                  const std::vector<std::int64_t>& values) {
  const std::string sql = fmt::format(
      "WITH gone AS (DELETE FROM segments WHERE {} RETURNING id, keys) "
      "DELETE FROM block_keys USING gone WHERE key = ANY(gone.keys) AND segment = gone.id",
      condition);
  TRY(connection.run(sql.c_str(), {values}));
  return {};
}

Result<void> SegmentTable::rewrite(const Segment& segment, const Keep& keep) {
  std::map<std::pair<bool, bool>, Segment> parts;
  bool keeps_all = true;
  for (const Segment::Entry& entry : segment.entries()) {
    const auto [location, membership] = keep(entry);
    const Segment rest{.file = location ? segment.file : 0,
                       .share = membership ? segment.share : 0};
    keeps_all = keeps_all && rest.file == segment.file && rest.share == segment.share;
    if (rest.file != 0 || rest.share != 0)
      parts.try_emplace({location, membership}, rest).first->second.add(entry);
  }
  if (keeps_all) return {};
  std::vector<Segment> rest;
  rest.reserve(parts.size());
  for (auto& part : parts) rest.push_back(std::move(part.second));
  return fleet_->write(Fleet::News::yes, [&](Connection& connection) -> Result<void> {
    if (TRY(connection.run("SELECT FROM segments WHERE id = $1 FOR UPDATE", {segment.id})) == 0)
      return {};
    TRY(remove(connection, "id = ANY($1)", {segment.id}));
    return insert(connection, rest);
  });
}

Result<void> SegmentTable::for_each(std::string_view condition, std::int64_t value,
                                    const std::function<Result<void>(const Segment&)>& visit) {
  const std::string sql = fmt::format(
      "SELECT id, file, share, entries FROM segments WHERE {} AND id > $2 ORDER BY id LIMIT 64",
      condition);
  for (std::int64_t last = 0;;) {
    const std::vector<Segment> page =
        TRY(fleet_->pool().select(sql.c_str(), {value, last}, Segment::of));
    if (page.empty()) return {};
    for (const Segment& segment : page) TRY(visit(segment));
    last = page.back().id;
  }
}

Result<std::vector<Segment>> SegmentTable::candidates(ByteView multihash) {
  return fleet_->pool().select(
      "SELECT segment, (SELECT id FROM files WHERE id = file AND node IN (0, $2)), share, "
      "''::bytea "
      "FROM block_keys JOIN segments ON id = segment WHERE key = $1 ORDER BY file DESC, segment "
      "DESC",
      {key_of(multihash), fleet_->node()}, Segment::of);
}

SegmentCache& SegmentTable::cache() {
  const std::int64_t revision = fleet_->revision();
  if (std::exchange(cached_revision_, revision) != revision) cache_ = {};
  return cache_;
}

Result<SegmentCache::Pointer> SegmentTable::load(std::int64_t id) {
  std::unique_lock lock(mutex_);
  if (SegmentCache::Pointer cached = cache().by_id(id)) return cached;
  const std::int64_t revision = cached_revision_;
  lock.unlock();
  std::vector<Segment> found = TRY(fleet_->pool().select(
      "SELECT id, file, share, entries FROM segments WHERE id = $1", {id}, Segment::of));
  if (found.empty()) return nullptr;
  SegmentCache::Pointer loaded = SegmentCache::decode(std::move(found.front()));
  lock.lock();
  SegmentCache& current = cache();
  if (cached_revision_ == revision) current.add(loaded);
  return loaded;
}

// A node that is cut off from the catalog must not go on serving what was removed since.
SegmentCache::Pointer SegmentTable::find_cached(ByteView multihash,
                                                const std::function<bool(const Segment&)>& fits) {
  const std::scoped_lock lock(mutex_);
  return fleet_->is_current() ? cache().find(as_text(multihash), fits) : nullptr;
}

Result<std::set<std::int64_t>> SegmentTable::keys_in_share(const Segment& segment,
                                                           storage::ShareId share) {
  std::set<std::int64_t> keys;
  TRY(fleet_->pool().run(
      "SELECT key FROM block_keys WHERE key = ANY((SELECT keys FROM segments WHERE id = "
      "$1)::bigint[]) "
      "AND (SELECT share FROM segments WHERE id = segment) = $2",
      {segment.id, share}, [&keys](const Row& row) { keys.insert(row.integer(0)); }));
  return keys;
}

}  // namespace dagferry::postgres
