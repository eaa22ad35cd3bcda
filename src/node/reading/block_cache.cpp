#include "node/reading/block_cache.hpp"

#include "base/numbers.hpp"
#include "ipld/block.hpp"
#include "unixfs/node.hpp"

namespace dagferry::detail {

Result<FileLayout> FileLayout::of(const Cid& cid, ByteView block) {
  if (cid.codec() == ipld::codec::raw) return FileLayout{block};
  const auto invalid = [](std::string_view why) { return fail(ErrorCode::corrupt, "{}", why); };
  if (cid.codec() != ipld::codec::dag_pb) return invalid("it is not file data");
  const ipld::dag_pb::Node node = TRY(ipld::dag_pb::decode(block));
  const unixfs::Data data = TRY(unixfs::decode(node));
  if (!data.is_file()) return invalid("it is not file data");
  if (data.block_sizes.size() != node.links.size())
    return invalid("it does not list a size for each chunk");

  FileLayout layout{data.content.value_or(ByteView())};
  layout.children.reserve(node.links.size());
  for (std::size_t at = 0; at < node.links.size(); ++at) {
    const std::uint64_t end = saturating_add(layout.size(), data.block_sizes[at]);
    layout.children.push_back({node.links[at].cid, end});
  }
  if (layout.size() >= INT64_MAX) return invalid("its size is too large");
  return layout;
}

std::size_t CachedBlock::memory() const {
  constexpr std::size_t entry_bytes = 512;
  return entry_bytes + data.size() +
         (layout ? layout->children.size() * sizeof(FileLayout::Child) : 0);
}

CachedBlockPtr BlockCache::find(const Cid& cid) {
  if (ipld::is_identity(cid)) {
    const Result<ipld::Block> block = ipld::Block::inlined(cid);
    return block ? std::make_shared<CachedBlock>(cid, block->data()) : nullptr;
  }
  const std::scoped_lock lock(mutex_);
  const auto place = places_.find(cid);
  if (place == places_.end()) return nullptr;
  latest_first_.splice(latest_first_.begin(), latest_first_, place->second);
  return latest_first_.front();
}

void BlockCache::insert(const CachedBlockPtr& block) {
  const std::scoped_lock lock(mutex_);
  if (places_.contains(block->cid)) return;
  latest_first_.push_front(block);
  places_.emplace(block->cid, latest_first_.begin());
  for (bytes_ += block->memory(); bytes_ > bytes_max_; latest_first_.pop_back()) {
    bytes_ -= latest_first_.back()->memory();
    places_.erase(latest_first_.back()->cid);
  }
}

}  // namespace dagferry::detail
