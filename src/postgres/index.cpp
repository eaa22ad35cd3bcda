#include "postgres/index.hpp"

#include "dagferry/address.hpp"

namespace dagferry::postgres {
namespace {

using storage::FileRecord;
using Numbers = std::vector<std::int64_t>;

// A node takes a range of IDs at a time, and the next when it has used half.
constexpr std::int64_t file_ids_per_range = 1 << 24;
constexpr std::size_t locations_per_page = 4;
constexpr std::size_t cached_files_max = 4096;

FileRecord file_in(const Row& row) {
  return {row.integer(0),
          row.text(1),
          row.text(2),
          row.flag(3),
          storage::Fingerprint::decode(as_text(row.bytes(4))),
          row.count(5),
          row.text(6),
          Cid::from_bytes(row.bytes(7)).value_or(Cid()),
          row.count(8),
          row.integer(9)};
}

// Fails if another node has taken away what the changes build on.
Result<void> check_still_there(Connection& connection, const storage::BlockIndex::Changes& changes,
                               std::int64_t collection) {
  storage::Shares shares;
  for (const auto& member : changes.members) shares.insert(member.second);
  if (!shares.empty() &&
      TRY(connection.run("SELECT FROM shares WHERE id = ANY($1) FOR KEY SHARE",
                         {Numbers(shares.begin(), shares.end())})) != shares.size())
    return fail(ErrorCode::unavailable, "another node has removed the root meanwhile; try again");
  if (changes.relied_on.empty()) return {};
  const Numbers files(changes.relied_on.begin(), changes.relied_on.end());
  TRY(connection.run("UPDATE files SET used_in = $2 WHERE id = ANY($1) AND used_in < $2",
                     {files, collection}));
  if (TRY(connection.run("SELECT FROM files WHERE id = ANY($1)", {files})) == files.size())
    return {};
  return fail(ErrorCode::unavailable,
              "gc has meanwhile moved or deleted blocks that were counted on; try again");
}

}  // namespace

Result<std::unique_ptr<Index>> Index::open(Fleet& fleet) {
  auto index = std::make_unique<Index>(fleet);
  TRY(index->reserve_file_ids());
  return index;
}

Result<void> Index::reserve_file_ids() {
  const std::scoped_lock lock(mutex_);
  skip_file_ids((TRY(fleet_->pool().number("SELECT nextval('file_ranges')")) - 1) *
                file_ids_per_range);
  return {};
}

Result<void> Index::write_files(Connection& connection, const std::vector<FileRecord>& files,
                                std::int64_t collection, bool are_settled) {
  if (files.empty()) return {};
  std::map<FileId, const FileRecord*> latest;
  for (const FileRecord& file : files) latest[file.id] = &file;
  std::array<Numbers, 6> numbers;
  std::array<std::vector<std::string>, 5> texts;
  auto& [ids, packs, extents, sizes, shares, nodes] = numbers;
  auto& [paths, stagings, fingerprints, methods, contents] = texts;
  for (const auto& [id, file] : latest) {
    ids.push_back(id);
    packs.push_back(file->is_pack ? 1 : 0);
    extents.push_back(static_cast<std::int64_t>(file->extent));
    sizes.push_back(static_cast<std::int64_t>(file->content_total_size));
    shares.push_back(file->whole_share);
    nodes.push_back(is_object_url(file->path) ? 0 : fleet_->node());
    paths.push_back(file->path);
    stagings.push_back(file->staging);
    fingerprints.push_back(file->fingerprint.encode());
    methods.push_back(file->import_method);
    contents.emplace_back(as_text(file->content.bytes()));
  }
  if (are_settled) {
    TRY(
        connection.run("DELETE FROM files AS old USING unnest($1, $2, $3, $4, $5, $6) AS new (id, "
                       "node, path, fingerprint, method, content) "
                       "WHERE old.path = new.path AND old.node = new.node AND old.id <> new.id AND "
                       "NOT is_pack AND CASE "
                       "WHEN old.fingerprint = new.fingerprint THEN import_method = method AND "
                       "old.content = new.content "
                       "ELSE import_method = method OR import_method = '' OR method = '' END",
                       {ids, nodes, paths, fingerprints, methods, contents}));
  }
  TRY(
      connection.run("INSERT INTO files SELECT id, path, staging, is_pack = 1, fingerprint, "
                     "extent, method, content, size, share, node, $12 "
                     "FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) "
                     "AS given (id, path, staging, is_pack, fingerprint, extent, method, content, "
                     "size, share, node) "
                     "ON CONFLICT (id) DO UPDATE SET (staging, fingerprint, extent, import_method, "
                     "content, content_total_size, whole_share, used_in) = "
                     "(excluded.staging, excluded.fingerprint, excluded.extent, "
                     "excluded.import_method, excluded.content, "
                     "excluded.content_total_size, excluded.whole_share, $12)",
                     {ids, paths, stagings, packs, fingerprints, extents, methods, contents, sizes,
                      shares, nodes, collection}));
  return {};
}

Result<void> Index::apply(const Changes& changes) {
  if (last_id_ % file_ids_per_range > file_ids_per_range / 2) TRY(reserve_file_ids());
  const std::vector<Segment> segments = segments_of(changes);
  return fleet_->write(Fleet::News::no, [&](Connection& connection) -> Result<void> {
    TRY(connection.run("SELECT pg_advisory_xact_lock_shared(hashtext('dagferry collections'))"));
    const std::int64_t collection =
        TRY(connection.number("SELECT last_value + is_called::int FROM collections"));
    TRY(check_still_there(connection, changes, collection));
    TRY(segments_.insert(connection, segments));
    // Last, because a file's row stays locked, and other commits may have blocks of that file.
    TRY(write_files(connection, changes.files, collection, false));
    return write_files(connection, changes.settled_files, collection, true);
  });
}

// It waits for the commits that are under way, so each is either seen by the collection, or marks
// its files with this number.
Result<void> Index::begin_collecting() {
  return fleet_->write(Fleet::News::no, [this](Connection& connection) -> Result<void> {
    TRY(connection.run("SELECT pg_advisory_xact_lock(hashtext('dagferry collections'))"));
    collection_ = TRY(connection.number("SELECT nextval('collections') + 1"));
    return {};
  });
}

Result<bool> Index::remove_unused_files(const std::vector<FileId>& files) {
  if (files.empty()) return true;
  TRY(fleet_->write(Fleet::News::yes, "DELETE FROM files WHERE id = ANY($1) AND used_in < $2",
                    {files, collection_.load()}));
  return TRY(fleet_->pool().run("SELECT FROM files WHERE id = ANY($1)", {files})) == 0;
}

std::optional<storage::Location> Index::find_nearby(ByteView multihash, const Shares* shares) {
  const auto placed =
      segments_.find_cached(multihash, [](const Segment& one) { return one.file != 0; });
  if (!placed) return std::nullopt;
  const auto is_allowed = [shares](const Segment& one) {
    return shares == nullptr || (one.share != 0 && shares->contains(one.share));
  };
  if (!is_allowed(placed->segment) && !segments_.find_cached(multihash, is_allowed))
    return std::nullopt;
  return placed->places.at(as_text(multihash));
}

Result<bool> Index::is_shared(ByteView multihash, const Shares& shares) {
  if (segments_.find_cached(multihash, [&shares](const Segment& one) {
        return one.share != 0 && shares.contains(one.share);
      }))
    return true;
  return !shares.empty() && TRY(find(multihash, 0, shares)).is_shared;
}

Result<storage::BlockIndex::Places> Index::find(ByteView multihash, FileId before,
                                                const Shares& shares) {
  Places places;
  for (const Segment& candidate : TRY(segments_.candidates(multihash))) {
    const FileId last = places.locations.empty() ? before : places.locations.back().file;
    const bool has_place = candidate.file != 0 && candidate.file < last;
    const bool wants_place = has_place && places.locations.size() < locations_per_page;
    const bool wants_share =
        !places.is_shared && candidate.share != 0 && shares.contains(candidate.share);
    if (has_place && !wants_place) places.more_before = last;
    if (!wants_place && !wants_share) continue;
    const SegmentCache::Pointer loaded = TRY(segments_.load(candidate.id));
    // It has just been rewritten.
    if (!loaded) return find(multihash, before, shares);
    const auto at = loaded->places.find(as_text(multihash));
    if (at == loaded->places.end()) continue;
    places.is_shared = places.is_shared || wants_share;
    if (wants_place) places.locations.push_back(at->second);
  }
  return places;
}

Result<void> Index::for_each_location(
    const std::function<Result<void>(std::vector<Placed>)>& visit) {
  return segments_.for_each("EXISTS (SELECT FROM files WHERE id = file AND node IN (0, $1))",
                            fleet_->node(), [&visit](const Segment& segment) {
                              std::map<std::string_view, storage::Location> latest;
                              for (const Segment::Entry& entry : segment.entries())
                                latest[entry.multihash] = {segment.file, entry.offset, entry.size};
                              return visit({latest.begin(), latest.end()});
                            });
}

Result<void> Index::remove_location(ByteView multihash, FileId file) {
  for (const Segment& candidate : TRY(segments_.candidates(multihash))) {
    const auto loaded = candidate.file == file ? TRY(segments_.load(candidate.id)) : nullptr;
    if (!loaded) continue;
    TRY(segments_.rewrite(loaded->segment, [multihash](const Segment::Entry& entry) {
      return std::pair(entry.multihash != as_text(multihash), true);
    }));
  }
  return {};
}

Result<void> Index::drop_dangling_locations(const std::map<FileId, std::uint64_t>& ends,
                                            const std::stop_token& stop) {
  const Numbers gone =
      TRY(fleet_->pool().select("SELECT DISTINCT file FROM segments WHERE file <> 0 AND NOT EXISTS "
                                "(SELECT FROM files WHERE id = file)",
                                {}, [](const Row& row) { return row.integer(0); }));
  constexpr std::size_t files_per_transaction = 64;
  for (std::span rest(gone); !rest.empty();
       rest = rest.subspan(std::min(rest.size(), files_per_transaction))) {
    if (stop.stop_requested()) return fail_interrupted();
    const Numbers some(
        rest.begin(),
        rest.begin() + std::min(std::ssize(rest), std::ptrdiff_t{files_per_transaction}));
    TRY(fleet_->write(Fleet::News::no, [&some](Connection& connection) -> Result<void> {
      TRY(SegmentTable::remove(connection, "file = ANY($1) AND share = 0", some));
      TRY(connection.run("UPDATE segments SET file = 0 WHERE file = ANY($1) AND share <> 0",
                         {some}));
      return {};
    }));
  }
  for (const auto& [file, end] : ends) {
    const auto is_inside = [end](const Segment::Entry& entry) {
      return std::pair(entry.offset + entry.size <= end, true);
    };
    TRY(segments_.for_each("file = $1", file, [&](const Segment& segment) {
      return segments_.rewrite(segment, is_inside);
    }));
  }
  return {};
}

Result<storage::Shares> Index::shares_with_members() {
  Shares shares;
  TRY(fleet_->pool().run("SELECT DISTINCT share FROM segments WHERE share > 0", {},
                         [&shares](const Row& row) { shares.insert(row.integer(0)); }));
  return shares;
}

Result<void> Index::for_each_member(ShareId share,
                                    const std::function<Result<void>(ByteView)>& visit) {
  return segments_.for_each("share = $1", share, [&visit](const Segment& segment) -> Result<void> {
    for (const Segment::Entry& entry : segment.entries()) TRY(visit(as_bytes(entry.multihash)));
    return {};
  });
}

Result<void> Index::restrict_share(ShareId share, ShareId other) {
  TRY(fleet_->write(Fleet::News::yes, "UPDATE files SET whole_share = 0 WHERE whole_share = $1",
                    {share}));
  return segments_.for_each("share = $1", share, [&](const Segment& segment) -> Result<void> {
    const std::set<std::int64_t> kept = TRY(segments_.keys_in_share(segment, other));
    return segments_.rewrite(segment, [&](const Segment::Entry& entry) {
      return std::pair(true, kept.contains(segments_.key_of(as_bytes(entry.multihash))));
    });
  });
}

// So that a removal takes effect at once, a segment that is left with nothing gets a file that does
// not exist, and the next collection deletes its keys.
Result<void> Index::remove_shares(const Shares& shares) {
  if (shares.empty()) return {};
  return fleet_->write(Fleet::News::yes,
                       "WITH cars AS (UPDATE files SET whole_share = 0 WHERE whole_share = ANY($1) "
                       "AND whole_share <> 0) "
                       "UPDATE segments SET share = 0, file = CASE file WHEN 0 THEN -1 ELSE file "
                       "END WHERE share = ANY($1)",
                       {Numbers(shares.begin(), shares.end())});
}

// In `rest`, $1 is this node.
Index::Files Index::select_files(std::string_view rest, Parameters parameters) {
  return fleet_->pool().select(
      fmt::format("SELECT * FROM files WHERE node IN (0, $1) AND {}", rest).c_str(), parameters,
      file_in);
}

Index::Files Index::files_from(FileId first, std::size_t count) {
  const std::int64_t revision = fleet_->revision();
  std::unique_lock lock(mutex_);
  if (std::exchange(cached_revision_, revision) != revision ||
      cached_files_.size() >= cached_files_max)
    cached_files_.clear();
  if (count == 1 && cached_files_.contains(first)) return std::vector{cached_files_.at(first)};
  lock.unlock();
  std::vector<FileRecord> files =
      TRY(select_files("id >= $2 ORDER BY id LIMIT $3", {fleet_->node(), first, count}));
  lock.lock();
  for (const FileRecord& file : files) {
    if (cached_revision_ == revision && is_object_url(file.path) &&
        (file.is_pack || !file.fingerprint.empty()))
      cached_files_[file.id] = file;
  }
  return files;
}

Index::Files Index::files_at(std::string_view path) {
  std::vector<FileRecord> files = TRY(select_files("path = $2", {fleet_->node(), path}));
  std::ranges::sort(files, std::greater(), &FileRecord::id);
  return files;
}

// '0' follows '/'.
Index::Files Index::files_in(const std::string& folder, std::size_t count) {
  return select_files(
      "path >= $2 AND path < $3 AND position('/' IN substr(path, length($2) + 1)) = 0 ORDER BY "
      "path, id LIMIT $4",
      {fleet_->node(), folder + "/", folder + "0", count});
}

Index::Files Index::files_under(const std::string& path) {
  return select_files("(path = $2 OR (path >= $3 AND path < $4))",
                      {fleet_->node(), path, path + "/", path + "0"});
}

Result<bool> Index::has_files_under(const std::string& path) {
  return !TRY(select_files("(path = $2 OR (path >= $3 AND path < $4)) LIMIT 1",
                           {fleet_->node(), path, path + "/", path + "0"}))
              .empty();
}

Index::Files Index::packs_smaller_than(std::uint64_t bytes) {
  return select_files("is_pack AND extent < $2 ORDER BY id", {fleet_->node(), bytes});
}

Result<void> Index::set_fingerprint(FileId file, const storage::Fingerprint& fingerprint) {
  return fleet_->write(Fleet::News::yes, "UPDATE files SET fingerprint = $2 WHERE id = $1",
                       {file, fingerprint.encode()});
}

Result<void> Index::remove_files(const std::vector<FileId>& files) {
  return files.empty()
             ? Result<void>()
             : fleet_->write(Fleet::News::yes, "DELETE FROM files WHERE id = ANY($1)", {files});
}

Result<void> Index::remove_files_under(const std::vector<std::string>& paths) {
  return fleet_->write(Fleet::News::no,
                       "DELETE FROM files USING unnest($2) AS top WHERE node = $1 AND (path = top "
                       "OR (path >= top || '/' AND path < top || '0'))",
                       {fleet_->node(), paths});
}

Result<void> Index::move_files_under(const std::string& from, const std::string& to) {
  return fleet_->write(Fleet::News::no,
                       "UPDATE files SET path = $3 || substr(path, length($2) + 1) WHERE node = $1 "
                       "AND staging = '' AND "
                       "(path = $2 OR (path >= $2 || '/' AND path < $2 || '0'))",
                       {fleet_->node(), from, to});
}

}  // namespace dagferry::postgres
