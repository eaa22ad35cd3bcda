#include "repo/maintenance/blocks_by_file.hpp"

#include <unordered_set>

#include "base/os/pipe.hpp"
#include "ipld/selector_syntax.hpp"
#include "repo/reader.hpp"
#include "repo/spilling_set.hpp"
#include "unixfs/views.hpp"

namespace dagferry::repo {
namespace {

// An empty block can share its offset with the next.
constexpr const char* blocks_by_file_schema = R"(
  CREATE TABLE entries (
    file INTEGER, offset INTEGER, multihash BLOB, size INTEGER,
    PRIMARY KEY (file, offset, multihash)) WITHOUT ROWID
)";

class Marker {
 public:
  Marker(Repo& repo, ipld::SeenSet& marks, std::stop_token stop, OnGap on_gap)
      : reader_(repo, {}),
        walked_(repo),
        marks_(&marks),
        stop_(std::move(stop)),
        on_gap_(std::move(on_gap)) {}

  // False if the walk met a block that does not decode, and has to be made again around that.
  Result<bool> walk(const Cid& root) {
    ipld::Walker walker(root, ipld::Query::whole_dag().selector, unixfs::views(), {&walked_, true});
    while (const ipld::Step* step = walker.step()) {
      if (stop_.stop_requested()) return fail_interrupted();
      const Cid cid = step->cid;
      TRY(marks_->insert(Leases::key_of(cid.multihash()), {}));
      std::optional<storage::Found> found;
      if (!step->repeat && ipld::needs_block(*step) && !opaque_.contains(cid)) {
        std::string why_absent;
        found = TRY(storage::find_if_intact(reader_, *step, &why_absent));
        if (!found && on_gap_) TRY(on_gap_(root, cid, !why_absent.empty()));
      }
      if (!found) {
        TRY(walker.skip_repeat());
      } else if (const auto supplied = walker.supply(found->view(), found->size); !supplied) {
        const ErrorCode code = supplied.error().code;
        if (code != ErrorCode::corrupt && code != ErrorCode::unsupported)
          return std::unexpected(supplied.error());
        opaque_.insert(cid);
        return false;
      }
    }
    return true;
  }

 private:
  Reader reader_;
  SpillingSet walked_;
  std::unordered_set<Cid> opaque_;
  ipld::SeenSet* marks_;
  std::stop_token stop_;
  OnGap on_gap_;
};

}  // namespace

Result<Cid> BlocksByFile::Entry::as_raw_cid() const {
  Bytes bytes{1, ipld::codec::raw};
  append(bytes, as_bytes(multihash));
  return Cid::from_bytes(bytes);
}

Result<BlocksByFile> BlocksByFile::take(Repo& repo, const Choose& choose,
                                        const std::stop_token& stop) {
  BlocksByFile by_file(TRY(repo.open_scratch(blocks_by_file_schema)), stop);
  TRY(repo.index().for_each_location([&](const std::vector<Index::Placed>& page) -> Result<void> {
    if (stop.stop_requested()) return fail_interrupted();
    return by_file.scratch_.transaction([&]() -> Result<void> {
      for (const auto& [multihash, at] : page) {
        if (!TRY(choose({multihash, at}))) continue;
        by_file.bytes_ += at.size;
        TRY(by_file.scratch_.execute("INSERT INTO entries VALUES (?, ?, ?, ?)",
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

Result<void> mark_dags(Repo& repo, const std::vector<Cid>& roots, ipld::SeenSet& marks,
                       const std::stop_token& stop, const OnGap& on_gap) {
  Marker marker(repo, marks, stop, on_gap);
  for (const Cid& root : roots) {
    for (bool done = false; !done;) done = TRY(marker.walk(root));
  }
  return {};
}

}  // namespace dagferry::repo
