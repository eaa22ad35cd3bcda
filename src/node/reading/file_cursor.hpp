#pragma once

#include "node/reading/memory_fetch.hpp"

namespace dagferry::detail {

// Reads one file by descending from its top block, and fetches what is missing in windows.
class FileCursor {
 public:
  // The request's target leads to `top`, which has a layout.
  FileCursor(std::shared_ptr<MemoryFetcher> fetcher, GetRequest request, CachedBlockPtr top,
             std::size_t read_ahead_bytes);
  FileCursor(const FileCursor&) = delete;
  FileCursor& operator=(const FileCursor&) = delete;
  ~FileCursor() { stop_windows(); }

  [[nodiscard]] const Cid& cid() const { return top_->cid; }
  [[nodiscard]] std::uint64_t size() const { return top_->layout->size(); }
  Result<std::size_t> read(std::uint64_t offset, MutableBytes out, const std::stop_token& stop);

 private:
  // A block's own bytes, and their place in the file.
  struct Piece {
    CachedBlockPtr block;
    std::uint64_t start = 0;

    [[nodiscard]] std::uint64_t end() const { return start + block->layout->content.size(); }
  };

  // The fetch of one range.
  struct Window {
    std::uint64_t from = 0;
    std::uint64_t to = 0;
    MemoryFetcher::Lease fetch;
    // An earlier read has started it.
    bool is_old = false;
  };

  // Gives a block, or null.
  using Loader = std::function<Result<CachedBlockPtr>(const Cid&)>;

  Result<void> copy(std::uint64_t offset, MutableBytes out, const std::stop_token& stop);
  // Nothing if `load` lacks a block on the way.
  Result<std::optional<Piece>> descend(std::uint64_t offset, const Loader& load) const;
  CachedBlockPtr find(const Cid& cid) const;
  Result<CachedBlockPtr> await(const Cid& cid, std::uint64_t offset, const std::stop_token& stop);
  Result<void> plan(std::uint64_t offset, const std::stop_token& stop);
  Result<void> start_window(std::uint64_t from);
  void stop_windows();

  std::shared_ptr<MemoryFetcher> fetcher_;
  GetRequest request_;
  CachedBlockPtr top_;
  std::uint64_t read_ahead_bytes_;

  // The one read last.
  Piece piece_;
  // Where the reads that followed each other began, and where the latest ends.
  std::uint64_t run_start_ = 0;
  std::uint64_t read_end_ = 0;
  // How far the latest read looks beyond its end.
  std::uint64_t ahead_ = 0;
  // In the file's order.
  std::deque<Window> windows_;
  // Up to here, all was in memory or has a window.
  std::uint64_t planned_ = 0;
};

}  // namespace dagferry::detail
