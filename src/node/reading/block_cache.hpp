#pragma once

#include <list>
#include <mutex>
#include <unordered_map>

#include "base/result.hpp"
#include "ipld/cid.hpp"

namespace dagferry::detail {

// What one block holds of a UnixFS file: its own bytes, and after those its children's.
struct FileLayout {
  struct Child {
    Cid cid;
    // From the block's own start.
    std::uint64_t end = 0;
  };

  ByteView content;
  std::vector<Child> children;

  // `content` points into `block`.
  static Result<FileLayout> of(const Cid& cid, ByteView block);
  [[nodiscard]] std::uint64_t size() const {
    return children.empty() ? content.size() : children.back().end;
  }
};

// A verified block. It is decoded once, however many reads pass through it.
struct CachedBlock {
  CachedBlock(Cid its_cid, SharedBytes bytes)
      : cid(std::move(its_cid)), data(std::move(bytes)), layout(FileLayout::of(cid, data.view())) {}

  [[nodiscard]] std::size_t memory() const;

  Cid cid;
  SharedBytes data;
  Result<FileLayout> layout;
};

using CachedBlockPtr = std::shared_ptr<const CachedBlock>;

// The blocks that were used last. Safe to use from several threads.
class BlockCache {
 public:
  explicit BlockCache(std::size_t bytes_max) : bytes_max_(bytes_max) {}

  // Null if it is absent.
  CachedBlockPtr find(const Cid& cid);
  void insert(const CachedBlockPtr& block);

 private:
  using Order = std::list<CachedBlockPtr>;

  std::size_t bytes_max_;
  std::mutex mutex_;
  std::size_t bytes_ = 0;
  Order latest_first_;
  std::unordered_map<Cid, Order::iterator> places_;
};

}  // namespace dagferry::detail
