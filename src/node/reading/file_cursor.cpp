#include "node/reading/file_cursor.hpp"

namespace dagferry::detail {
namespace {

// One window's data flows while the next is being asked for.
constexpr std::size_t windows_max = 2;
constexpr std::uint64_t window_bytes_min = 4 << 20;
// Windows end where chunks of the usual sizes do, so that no chunk is in two of them.
constexpr std::uint64_t window_alignment = 1 << 20;

}  // namespace

FileCursor::FileCursor(std::shared_ptr<MemoryFetcher> fetcher, GetRequest request,
                       CachedBlockPtr top, std::size_t read_ahead_bytes)
    : fetcher_(std::move(fetcher)),
      request_(std::move(request)),
      top_(std::move(top)),
      read_ahead_bytes_(read_ahead_bytes),
      piece_{top_} {}

Result<std::size_t> FileCursor::read(std::uint64_t offset, MutableBytes out,
                                     const std::stop_token& stop) {
  if (offset >= size() || out.empty()) return 0;
  out = out.first(std::min<std::uint64_t>(out.size(), size() - offset));
  if (offset != read_end_) {
    run_start_ = offset;
    for (; !windows_.empty() && windows_.front().to <= offset; windows_.pop_front())
      windows_.front().fetch->stop();
    if (windows_.empty()) planned_ = offset;
  }
  ahead_ = std::min(offset - run_start_, read_ahead_bytes_) / windows_max;
  read_end_ = offset + out.size();
  for (Window& window : windows_) window.is_old = true;

  const Result<void> copied = copy(offset, out, stop);
  if (copied) return out.size();
  stop_windows();
  return std::unexpected(copied.error());
}

Result<void> FileCursor::copy(std::uint64_t offset, MutableBytes out, const std::stop_token& stop) {
  const Loader load = [&](const Cid& cid) { return await(cid, offset, stop); };
  while (!out.empty()) {
    if (stop.stop_requested()) return fail_interrupted();
    TRY(plan(offset, stop));
    if (offset < piece_.start || offset >= piece_.end()) piece_ = *TRY(descend(offset, load));
    ByteView rest = piece_.block->layout->content.subspan(offset - piece_.start);
    const ByteView bytes = take(rest, out.size());
    copy_bytes(bytes, out);
    out = out.subspan(bytes.size());
    offset += bytes.size();
    while (!windows_.empty() && windows_.front().to <= offset) windows_.pop_front();
  }
  return {};
}

Result<std::optional<FileCursor::Piece>> FileCursor::descend(std::uint64_t offset,
                                                             const Loader& load) const {
  Piece piece{top_};
  while (offset >= piece.end()) {
    const FileLayout& parent = *piece.block->layout;
    const auto child = std::ranges::upper_bound(parent.children, offset - piece.start, {},
                                                &FileLayout::Child::end);
    const std::uint64_t before =
        child == parent.children.begin() ? parent.content.size() : std::prev(child)->end;
    CachedBlockPtr block = TRY(load(child->cid));
    if (!block) return std::nullopt;
    if (!block->layout || block->layout->size() != child->end - before) {
      return fail(ErrorCode::corrupt, "invalid UnixFS file at block {}: {}", child->cid.to_string(),
                  block->layout ? "a chunk's size is not the one that its parent lists"
                                : block->layout.error().message);
    }
    piece = {std::move(block), piece.start + before};
  }
  return piece;
}

CachedBlockPtr FileCursor::find(const Cid& cid) const {
  if (piece_.block->cid == cid) return piece_.block;
  if (CachedBlockPtr block = fetcher_->cache().find(cid)) return block;
  for (const Window& window : windows_) {
    if (CachedBlockPtr block = window.fetch->find(cid)) return block;
  }
  return nullptr;
}

Result<CachedBlockPtr> FileCursor::await(const Cid& cid, std::uint64_t offset,
                                         const std::stop_token& stop) {
  if (CachedBlockPtr block = find(cid)) return block;
  if (!windows_.empty() && windows_.front().from <= offset) {
    Result<CachedBlockPtr> block = windows_.front().fetch->await(cid, stop);
    // What failed an earlier read's window may be over, or may concern another block.
    if (block || !windows_.front().is_old || stop.stop_requested()) return block;
  }
  stop_windows();
  TRY(start_window(offset));
  return windows_.front().fetch->await(cid, stop);
}

Result<void> FileCursor::plan(std::uint64_t offset, const std::stop_token& stop) {
  const std::uint64_t horizon = std::min(size(), read_end_ + ahead_);
  const Loader load = [this](const Cid& cid) { return find(cid); };
  for (planned_ = std::max(planned_, offset);
       planned_ < horizon && windows_.size() < windows_max;) {
    if (stop.stop_requested()) return fail_interrupted();
    // A fault in the file is reported only to the read that gets there.
    const Result<std::optional<Piece>> piece = descend(planned_, load);
    if (!piece) break;
    if (*piece) {
      planned_ = (*piece)->end();
    } else {
      TRY(start_window(planned_));
    }
  }
  return {};
}

Result<void> FileCursor::start_window(std::uint64_t from) {
  const std::uint64_t bytes_max = std::max(read_ahead_bytes_ / windows_max, window_bytes_min);
  const std::uint64_t wanted = std::max(read_end_ - std::min(read_end_, from), ahead_);
  std::uint64_t to = from + std::min(wanted, bytes_max);
  if (ahead_ > 0 || to < read_end_)
    to = (to + window_alignment - 1) / window_alignment * window_alignment;
  to = std::min(to, ahead_ > 0 ? size() : read_end_);

  GetRequest request = request_;
  request.bytes = {static_cast<std::int64_t>(from), static_cast<std::int64_t>(to - 1)};
  MemoryFetcher::Lease fetch = TRY(fetcher_->start(std::move(request), to - from));
  windows_.push_back({from, to, std::move(fetch)});
  planned_ = to;
  return {};
}

void FileCursor::stop_windows() {
  for (const Window& window : std::exchange(windows_, {})) window.fetch->stop();
  planned_ = 0;
}

}  // namespace dagferry::detail
