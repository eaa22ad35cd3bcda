// The index's operations for garbage collection and verification.

#include "store/index.hpp"

namespace dagferry::store {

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

// A fingerprint starts with a digit, so it sorts before a mark of damage, which has to stay.
Result<void> Index::forget_recipes_under(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  return database_.execute(
      "UPDATE files SET fingerprint = x'' WHERE length(recipe) > 0 AND fingerprint < ? AND "
      "(path = ? OR (path >= ? AND path < ?))",
      {damaged_mark_of(""), path, path + "/", path + "0"});
}

Result<std::vector<Index::Placed>> Index::locations_after(const Placed& last) {
  std::vector<Placed> page;
  const std::scoped_lock lock(mutex_);
  TRY(database_.query(
      "SELECT * FROM locations WHERE (multihash, file) > (?, ?) ORDER BY multihash, file "
      "LIMIT 4096",
      {last.first, last.second.file}, [&page](const Row& row) {
        page.emplace_back(row.text(0), Location{row.integer(1), row.count(2), row.count(3)});
      }));
  return page;
}

Result<Shares> Index::shares_with_members() {
  Shares shares;
  std::pair<std::string, ShareId> last;
  for (bool more = true; std::exchange(more, false);) {
    const std::scoped_lock lock(mutex_);
    const auto from = last;
    TRY(database_.query(
        "SELECT * FROM members WHERE (multihash, share) > (?, ?) ORDER BY multihash, share "
        "LIMIT 4096",
        {from.first, from.second}, [&](const Row& row) {
          last = {row.text(0), row.integer(1)};
          shares.insert(last.second);
          more = true;
        }));
  }
  return shares;
}

Result<void> Index::remove_files(const std::vector<FileId>& files) {
  const std::scoped_lock lock(mutex_);
  return database_.transaction([&]() -> Result<void> {
    for (const FileId file : files)
      TRY(database_.execute("DELETE FROM files WHERE id = ?", {file}));
    return {};
  });
}

Result<void> Index::remove_location(ByteView multihash, FileId file) {
  const std::scoped_lock lock(mutex_);
  return database_.execute("DELETE FROM locations WHERE multihash = ? AND file = ?",
                           {multihash, file});
}

Result<void> Index::set_fingerprint(FileId file, std::string_view fingerprint) {
  const std::scoped_lock lock(mutex_);
  return database_.execute("UPDATE files SET fingerprint = ? WHERE id = ?", {fingerprint, file});
}

Result<void> Index::restrict_share(ShareId share, ShareId other) {
  const std::scoped_lock lock(mutex_);
  return database_.execute(
      "DELETE FROM members AS one WHERE share = ? AND NOT EXISTS "
      "(SELECT 1 FROM members WHERE multihash = one.multihash AND share = ?)",
      {share, other});
}

Result<std::optional<std::string>> Index::drop_dangling_locations(const std::string& from) {
  // No multihash that we can check starts like this.
  const std::string past_all = "\xff\xff\xff\xff";
  std::optional<std::string> next;
  const std::scoped_lock lock(mutex_);
  TRY(database_.query(
      "SELECT multihash FROM locations WHERE multihash > ? ORDER BY multihash LIMIT 1 OFFSET 16384",
      {from}, [&next](const Row& row) { next = row.text(0); }));
  TRY(database_.execute(
      "DELETE FROM locations WHERE multihash >= ? AND multihash < ? AND NOT EXISTS "
      "(SELECT 1 FROM files WHERE id = file)",
      {from, next.value_or(past_all)}));
  return next;
}

Result<void> Index::shrink() {
  const std::scoped_lock lock(mutex_);
  return database_.shrink();
}

}  // namespace dagferry::store
