// The index's operations for garbage collection and verification.

#include "base/os/pipe.hpp"
#include "repo/index/index_records.hpp"

namespace dagferry::repo {

Result<void> Index::for_each_file(const std::function<Result<void>(const FileRecord&)>& visit) {
  for (FileId last = 0;;) {
    const std::vector<FileRecord> page =
        TRY(select_files("SELECT * FROM files WHERE id > ? ORDER BY id LIMIT 1024", {last}));
    if (page.empty()) return {};
    for (const FileRecord& file : page) TRY(visit(file));
    last = page.back().id;
  }
}

// '0' follows '/'.
Result<std::vector<FileRecord>> Index::files_under(const std::string& path) {
  return select_files("SELECT * FROM files WHERE path = ? OR (path >= ? AND path < ?)",
                      {path, path + "/", path + "0"});
}

Result<bool> Index::has_files_under(const std::string& path) {
  return !TRY(select_files("SELECT * FROM files WHERE path = ? OR (path >= ? AND path < ?) LIMIT 1",
                           {path, path + "/", path + "0"}))
              .empty();
}

Result<void> Index::for_each_range(const std::function<Result<void>(RunTable::Range)>& visit) {
  for (std::uint64_t first = 0;;) {
    std::unique_lock lock(mutex_);
    const RunTable::Range range = TRY(blocks_.range_from(first));
    lock.unlock();
    TRY(visit(range));
    if (range.last == UINT64_MAX) return {};
    first = range.last + 1;
  }
}

// The log grows with every range, so on a full disk it is emptied and the range is tried again.
Result<void> Index::change_each_range(const std::function<Result<void>(RunTable::Range)>& change) {
  return for_each_range([&](RunTable::Range range) {
    const std::scoped_lock lock(mutex_);
    const auto attempt = [&] { return blocks_.transaction([&] { return change(range); }); };
    const Result<void> changed = attempt();
    const bool is_full = !changed && changed.error().code == ErrorCode::disk_full;
    return is_full && database_.checkpoint() ? attempt() : changed;
  });
}

Result<Records> Index::read_range(RunTable::Range range) {
  const std::scoped_lock lock(mutex_);
  return blocks_.read(range);
}

Result<void> Index::for_each_location(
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

Result<void> Index::for_each_member(ShareId share,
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

Result<Shares> Index::shares_with_members() {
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

Result<void> Index::forget_whole_share(ShareId share) {
  const std::scoped_lock lock(mutex_);
  return database_.execute("UPDATE files SET whole_share = 0 WHERE whole_share = ?", {share});
}

Result<void> Index::remove_shares(const Shares& shares) {
  if (shares.empty()) return {};
  std::unique_lock lock(mutex_);
  withdrawn_.insert(shares.begin(), shares.end());
  lock.unlock();
  for (const ShareId share : shares) TRY(forget_whole_share(share));
  const auto is_member = [&](const Record& one) {
    return shares.contains(BlockFact::of(one).share);
  };
  TRY(change_each_range([&](RunTable::Range range) { return blocks_.erase_if(range, is_member); }));
  lock.lock();
  for (const ShareId share : shares) withdrawn_.erase(share);
  return {};
}

Result<void> Index::remove_files(const std::vector<FileId>& files) {
  const std::scoped_lock lock(mutex_);
  return database_.transaction([&]() -> Result<void> {
    for (const FileId file : files)
      TRY(database_.execute("DELETE FROM files WHERE id = ?", {file}));
    return {};
  });
}

Result<void> Index::remove_files_under(const std::vector<std::string>& paths) {
  const std::scoped_lock lock(mutex_);
  return database_.transaction([&]() -> Result<void> {
    for (const std::string& path : paths) {
      TRY(database_.execute("DELETE FROM files WHERE path = ? OR (path >= ? AND path < ?)",
                            {path, path + "/", path + "0"}));
    }
    return {};
  });
}

Result<void> Index::move_files_under(const std::string& from, const std::string& to) {
  const std::scoped_lock lock(mutex_);
  return database_.execute(
      "UPDATE files SET path = CAST(?1 || substr(path, length(?2) + 1) AS BLOB) "
      "WHERE length(staging) = 0 AND (path = ?2 OR (path >= ?3 AND path < ?4))",
      {to, from, from + "/", from + "0"});
}

Result<void> Index::remove_location(ByteView multihash, FileId file) {
  const std::uint64_t hash = hash_of(multihash);
  const auto is_it = [&](const Record& record) {
    const BlockFact fact = BlockFact::of(record);
    return fact.at.file == file && equal(fact.multihash, multihash);
  };
  const std::scoped_lock lock(mutex_);
  return blocks_.transaction([&] { return blocks_.erase_if({hash, hash}, is_it); });
}

Result<void> Index::set_fingerprint(FileId file, std::string_view fingerprint) {
  const std::scoped_lock lock(mutex_);
  return database_.execute("UPDATE files SET fingerprint = ? WHERE id = ?", {fingerprint, file});
}

Result<void> Index::restrict_share(ShareId share, ShareId other) {
  TRY(forget_whole_share(share));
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

Result<void> Index::drop_dangling_locations(const std::map<FileId, std::uint64_t>& ends,
                                            const std::stop_token& stop) {
  return change_each_range([&](RunTable::Range range) -> Result<void> {
    if (stop.stop_requested()) return fail_interrupted();
    const Records records = TRY(blocks_.read(range));
    std::map<FileId, bool> is_gone;
    for (std::size_t at = 0; at < records.size(); ++at)
      is_gone[BlockFact::of(records[at]).at.file] = true;
    is_gone[0] = false;
    for (auto& file : is_gone) {
      TRY(database_.query("SELECT 1 FROM files WHERE id = ?", {file.first},
                          [&file](const Row&) { file.second = false; }));
    }
    const auto dangles = [&](const Record& one) {
      const Location at = BlockFact::of(one).at;
      const auto end = ends.find(at.file);
      return is_gone[at.file] || (end != ends.end() && at.offset + at.size > end->second);
    };
    return blocks_.erase_if(range, dangles);
  });
}

Result<void> Index::check(const Notify& notify) {
  const std::scoped_lock lock(mutex_);
  return database_.check(notify);
}

Result<void> Index::checkpoint() {
  const std::scoped_lock lock(mutex_);
  return database_.checkpoint();
}

Result<void> Index::shrink() {
  const std::scoped_lock lock(mutex_);
  return database_.shrink();
}

}  // namespace dagferry::repo
