#include "repo/maintenance/blocks_by_file.hpp"

#include "base/os/pipe.hpp"

namespace dagferry::repo {
namespace {

// An empty block can share its offset with the next. A fleet's index can give a location twice.
constexpr const char* blocks_by_file_schema = R"(
  CREATE TABLE entries (
    file INTEGER, offset INTEGER, multihash BLOB, size INTEGER,
    PRIMARY KEY (file, offset, multihash)) WITHOUT ROWID
)";

}  // namespace

Result<Cid> BlocksByFile::Entry::as_raw_cid() const {
  Bytes bytes{1, ipld::codec::raw};
  append(bytes, as_bytes(multihash));
  return Cid::from_bytes(bytes);
}

Result<BlocksByFile> BlocksByFile::take(Repo& repo, const Choose& choose,
                                        const std::stop_token& stop) {
  BlocksByFile by_file(TRY(repo.open_scratch(blocks_by_file_schema)), stop);
  TRY(repo.index().for_each_location(
      [&](const std::vector<BlockIndex::Placed>& page) -> Result<void> {
        if (stop.stop_requested()) return fail_interrupted();
        return by_file.scratch_.transaction([&]() -> Result<void> {
          for (const auto& [multihash, at] : page) {
            if (!TRY(choose({multihash, at}))) continue;
            by_file.bytes_ += at.size;
            TRY(by_file.scratch_.execute("INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?)",
                                         {at.file, at.offset, multihash, at.size}));
          }
          return {};
        });
      }));
  return by_file;
}

Result<void> BlocksByFile::for_each_between(FileId file, std::int64_t begin, std::int64_t end,
                                            const Visit& visit) {
  for (Entry last{.at = {.offset = static_cast<std::uint64_t>(begin + 1)}};;) {
    std::vector<Entry> page;
    TRY(scratch_.query(
        "SELECT multihash, offset, size FROM entries WHERE file = ? AND (offset, multihash) > "
        "(?, ?) AND offset <= ? ORDER BY offset, multihash LIMIT 1024",
        {file, last.at.offset, last.multihash, end}, [&](const Row& row) {
          page.push_back({row.text(0), {file, row.count(1), row.count(2)}});
        }));
    if (page.empty()) return {};
    for (const Entry& entry : page) {
      if (stop_.stop_requested()) return fail_interrupted();
      TRY(visit(entry));
    }
    last = page.back();
  }
}

Result<void> BlocksByFile::for_each_backward(FileId file, std::uint64_t end, const Choose& visit) {
  return scratch_.scan(
      "SELECT multihash, offset, size FROM entries WHERE file = ? AND offset <= ? "
      "ORDER BY offset DESC",
      {file, end}, [&](const Row& row) -> Result<bool> {
        if (stop_.stop_requested()) return fail_interrupted();
        return visit({row.text(0), {file, row.count(1), row.count(2)}});
      });
}

}  // namespace dagferry::repo
