#include "repo/index/sqlite_index.hpp"

#include <sodium.h>

#include <algorithm>

#include "base/os/pipe.hpp"
#include "repo/index/block_fact.hpp"

namespace dagferry::repo {
namespace {

// Few, because a block is nearly always found at its first location.
constexpr std::size_t first_locations_max = 4;
constexpr std::size_t later_locations_max = 4096;

constexpr const char* secret_schema = R"(
  CREATE TABLE secret (bytes BLOB NOT NULL);
  INSERT INTO secret VALUES (randomblob(16));
)";

constexpr const char* index_format_2 =
    "CREATE TABLE last_share (id INTEGER PRIMARY KEY, share INTEGER NOT NULL);";

Result<void> record_last_share(Database& database, ShareId share) {
  return database.execute("INSERT OR REPLACE INTO last_share VALUES (1, ?)", {share});
}

}  // namespace

Result<std::unique_ptr<SqliteIndex>> SqliteIndex::open(FileSystem& file_system,
                                                       const std::string& path,
                                                       const Notify& notify) {
  const std::string format_1 = std::string(FileTable::schema) + secret_schema + RunTable::schema;
  Database writer =
      TRY(Database::open(file_system, path, {format_1.c_str(), index_format_2}, notify));
  Database reader = TRY(writer.open_reader());
  auto index = std::make_unique<SqliteIndex>(std::move(writer), std::move(reader));
  index->last_id_ = TRY(index->files_.last_id());
  Bytes secret;
  TRY(index->database_.lock()->query("SELECT bytes FROM secret", {}, [&secret](const Row& row) {
    secret = to_bytes(row.bytes(0));
  }));
  if (secret.size() != index->secret_.size()) return index->database_.lock()->fail_malformed();
  copy_bytes(secret, index->secret_);
  TRY(index->load_last_share());
  return index;
}

// Format 1 did not record it. Zero is recorded too, or each opening would search the whole index.
Result<void> SqliteIndex::load_last_share() {
  TRY(database_.lock()->query("SELECT share FROM last_share", {}, [this](const Row& row) {
    last_share_ = row.integer(0);
    is_last_share_recorded_ = true;
  }));
  if (is_last_share_recorded_) return {};
  const Shares shares = TRY(shares_with_members());
  if (shares.empty()) return {};
  last_share_ = *shares.rbegin();
  is_last_share_recorded_ = record_last_share(*database_.lock(), last_share_).has_value();
  return {};
}

ShareId SqliteIndex::last_share() {
  const auto database = database_.lock();
  return last_share_;
}

std::uint64_t SqliteIndex::hash_of(ByteView multihash) const {
  std::array<std::uint8_t, crypto_shorthash_siphash24_BYTES> hash{};
  crypto_shorthash_siphash24(hash.data(), multihash.data(), multihash.size(), secret_.data());
  return read_big_endian_word(hash);
}

Result<void> SqliteIndex::apply(const Changes& changes) {
  Records records;
  Bytes scratch;
  for (const auto& [cid, at] : changes.locations)
    BlockFact{cid.multihash(), 0, at}.add_to(records, hash_of(cid.multihash()), scratch);
  for (const auto& [cid, share] : changes.members)
    BlockFact{cid.multihash(), share}.add_to(records, hash_of(cid.multihash()), scratch);
  const auto database = database_.lock();
  ShareId last_share = last_share_;
  for (const auto& [cid, share] : changes.members) last_share = std::max(last_share, share);
  TRY(change_blocks([&]() -> Result<void> {
    TRY(files_.apply(changes));
    if (last_share > last_share_ || !is_last_share_recorded_)
      TRY(record_last_share(*database, last_share));
    return blocks_.add(std::move(records));
  }));
  last_share_ = last_share;
  is_last_share_recorded_ = true;
  // A disk that is too full for a merge must still take the changes. The merge comes later.
  std::ignore = blocks_.tidy();
  return {};
}

Result<void> SqliteIndex::change_blocks(const std::function<Result<void>()>& change) {
  TRY(blocks_.transaction(change));
  has_new_runs_ = true;
  return {};
}

// A search that has seen a later commit than its list of runs has may have missed a run that was
// merged, and is made again.
Result<BlockIndex::Places> SqliteIndex::find(ByteView multihash, FileId before,
                                             const Shares& shares) {
  const auto reader = reader_.lock();
  while (true) {
    if (has_new_runs_.exchange(false) || reader->version_seen() != version_of_runs_) {
      TRY(blocks_to_read_.reload());
      version_of_runs_ = reader->version_seen();
    }
    Result<Places> places = search(multihash, before, shares);
    if (!places || reader->version_seen() == version_of_runs_) return places;
  }
}

Result<BlockIndex::Places> SqliteIndex::search(ByteView multihash, FileId before,
                                               const Shares& shares) {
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
    // Newer runs come first, so the first location in each file is the current one.
    const auto place =
        std::ranges::lower_bound(found, fact.at.file, std::greater(), &Location::file);
    if (place == found.end() && found.size() == wanted) return false;
    if (place == found.end() || place->file != fact.at.file) found.insert(place, fact.at);
    if (found.size() > wanted) found.pop_back();
    return true;
  };
  TRY(blocks_to_read_.find(hash_of(multihash), std::cref(collect)));
  if (found.size() == wanted) places.more_before = found.back().file;
  return places;
}

Result<void> SqliteIndex::for_each_range(
    const std::function<Result<void>(RunTable::Range)>& visit) {
  const auto range_from = [this](std::uint64_t first) {
    const auto database = database_.lock();
    return blocks_.range_from(first);
  };
  for (std::uint64_t first = 0;;) {
    const RunTable::Range range = TRY(range_from(first));
    TRY(visit(range));
    if (range.last == UINT64_MAX) return {};
    first = range.last + 1;
  }
}

// The log grows with every range, so on a full disk it is emptied and the range is tried again.
Result<void> SqliteIndex::change_each_range(
    const std::function<Result<void>(RunTable::Range)>& change) {
  return for_each_range([&](RunTable::Range range) {
    const auto database = database_.lock();
    const auto attempt = [&] { return change_blocks([&] { return change(range); }); };
    const Result<void> changed = attempt();
    const bool is_full = !changed && changed.error().code == ErrorCode::disk_full;
    return is_full && database->checkpoint() ? attempt() : changed;
  });
}

Result<Records> SqliteIndex::read_range(RunTable::Range range) {
  const auto database = database_.lock();
  return blocks_.read(range);
}

Result<void> SqliteIndex::for_each_location(
    const std::function<Result<void>(std::vector<Placed>)>& visit) {
  return for_each_range([&](RunTable::Range range) -> Result<void> {
    const Records records = TRY(read_range(range));
    std::vector<Placed> page;
    for (std::size_t at = 0; at < records.size(); ++at) {
      const BlockFact fact = BlockFact::of(records[at]);
      if (fact.at.file != 0) page.emplace_back(as_text(fact.multihash), fact.at);
    }
    return visit(std::move(page));
  });
}

Result<void> SqliteIndex::for_each_member(ShareId share,
                                          const std::function<Result<void>(ByteView)>& visit) {
  return for_each_range([&](RunTable::Range range) -> Result<void> {
    const Records records = TRY(read_range(range));
    for (std::size_t at = 0; at < records.size(); ++at) {
      const BlockFact fact = BlockFact::of(records[at]);
      if (fact.share == share) TRY(visit(fact.multihash));
    }
    return {};
  });
}

Result<Shares> SqliteIndex::shares_with_members() {
  Shares shares;
  TRY(for_each_range([&](RunTable::Range range) -> Result<void> {
    const Records records = TRY(read_range(range));
    for (std::size_t at = 0; at < records.size(); ++at)
      shares.insert(BlockFact::of(records[at]).share);
    return {};
  }));
  shares.erase(0);
  return shares;
}

Result<void> SqliteIndex::remove_shares(const Shares& shares) {
  if (shares.empty()) return {};
  {
    const auto database = database_.lock();
    {
      const auto reader = reader_.lock();
      withdrawn_.insert(shares.begin(), shares.end());
    }
    for (const ShareId share : shares) TRY(files_.clear_whole_share(share));
  }
  const auto is_member = [&](const Record& one) {
    return shares.contains(BlockFact::of(one).share);
  };
  TRY(change_each_range([&](RunTable::Range range) { return blocks_.erase_if(range, is_member); }));
  const auto database = database_.lock();
  const auto reader = reader_.lock();
  for (const ShareId share : shares) withdrawn_.erase(share);
  return {};
}

Result<void> SqliteIndex::remove_location(ByteView multihash, FileId file) {
  const std::uint64_t hash = hash_of(multihash);
  const auto is_it = [&](const Record& record) {
    const BlockFact fact = BlockFact::of(record);
    return fact.at.file == file && equal(fact.multihash, multihash);
  };
  const auto database = database_.lock();
  return change_blocks([&] { return blocks_.erase_if({hash, hash}, is_it); });
}

Result<void> SqliteIndex::restrict_share(ShareId share, ShareId other) {
  {
    const auto database = database_.lock();
    TRY(files_.clear_whole_share(share));
  }
  return change_each_range([&](RunTable::Range range) -> Result<void> {
    const Records records = TRY(blocks_.read(range));
    std::set<std::string_view> kept;
    for (std::size_t at = 0; at < records.size(); ++at) {
      const BlockFact fact = BlockFact::of(records[at]);
      if (fact.share == other) kept.insert(as_text(fact.multihash));
    }
    const auto is_outside = [&](const Record& record) {
      const BlockFact fact = BlockFact::of(record);
      return fact.share == share && !kept.contains(as_text(fact.multihash));
    };
    return blocks_.erase_if(range, is_outside);
  });
}

Result<void> SqliteIndex::drop_dangling_locations(const std::map<FileId, std::uint64_t>& ends,
                                                  const std::stop_token& stop) {
  return change_each_range([&](RunTable::Range range) -> Result<void> {
    if (stop.stop_requested()) return fail_interrupted();
    const Records records = TRY(blocks_.read(range));
    std::map<FileId, bool> is_gone;
    for (std::size_t at = 0; at < records.size(); ++at)
      is_gone[BlockFact::of(records[at]).at.file] = true;
    is_gone[0] = false;
    for (auto& [file, gone] : is_gone) gone = gone && !TRY(files_.has_file(file));
    const auto dangles = [&](const Record& one) {
      const Location at = BlockFact::of(one).at;
      const auto end = ends.find(at.file);
      return is_gone[at.file] || (end != ends.end() && at.offset + at.size > end->second);
    };
    return blocks_.erase_if(range, dangles);
  });
}

Result<std::vector<FileRecord>> SqliteIndex::files_from(FileId first, std::size_t count) {
  const auto reader = reader_.lock();
  return files_to_read_.files_from(first, count);
}

Result<std::vector<FileRecord>> SqliteIndex::files_at(std::string_view path) {
  const auto reader = reader_.lock();
  return files_to_read_.files_at(path);
}

Result<std::vector<FileRecord>> SqliteIndex::files_in(const std::string& folder,
                                                      std::size_t count) {
  const auto reader = reader_.lock();
  return files_to_read_.files_in(folder, count);
}

Result<std::vector<FileRecord>> SqliteIndex::packs_smaller_than(std::uint64_t bytes) {
  const auto reader = reader_.lock();
  return files_to_read_.packs_smaller_than(bytes);
}

Result<void> SqliteIndex::set_fingerprint(FileId file, const Fingerprint& fingerprint) {
  const auto database = database_.lock();
  return files_.set_fingerprint(file, fingerprint);
}

Result<void> SqliteIndex::remove_files(const std::vector<FileId>& files) {
  const auto database = database_.lock();
  return files_.remove_files(files);
}

void SqliteIndex::forget(FileId file) {
  const auto database = database_.lock();
  files_.forget(file);
}

Result<std::vector<FileRecord>> SqliteIndex::files_under(const std::string& path) {
  const auto reader = reader_.lock();
  return files_to_read_.files_under(path, SIZE_MAX);
}

Result<bool> SqliteIndex::has_files_under(const std::string& path) {
  const auto reader = reader_.lock();
  return !TRY(files_to_read_.files_under(path, 1)).empty();
}

Result<void> SqliteIndex::remove_files_under(const std::vector<std::string>& paths) {
  const auto database = database_.lock();
  return files_.remove_files_under(paths);
}

Result<void> SqliteIndex::move_files_under(const std::string& from, const std::string& to) {
  const auto database = database_.lock();
  return files_.move_files_under(from, to);
}

}  // namespace dagferry::repo
