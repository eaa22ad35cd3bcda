// Where walks get blocks from and leave them. Each object serves one walk, on one thread at a
// time, and may block.
#pragma once

#include "dagferry/block_store.hpp"
#include "ipld/block.hpp"
#include "ipld/walker.hpp"

namespace dagferry::storage {

struct Found {
  std::size_t size = 0;
  // Absent if the block is larger than the caller wanted to read.
  std::optional<SharedBytes> data;

  static Found of(const ipld::Block& block) { return {block.data().size(), block.data()}; }
  [[nodiscard]] ByteView view() const { return data ? data->view() : ByteView(); }
};

inline constexpr std::size_t read_always = SIZE_MAX;
inline constexpr std::size_t read_never = 0;

class BlockSource {
 public:
  virtual ~BlockSource() = default;

  // Nothing if the block is absent, which is no error; `source_changed` if it was here and is
  // gone. Reads the block only if it has at most `read_up_to` bytes. An identity CID is always
  // found, within itself.
  Result<std::optional<Found>> find(const Cid& cid, std::size_t read_up_to) {
    if (ipld::is_identity(cid)) return Found::of(TRY(ipld::Block::inlined(cid)));
    return find_stored(cid, read_up_to);
  }

  // Reads the block only if the walk needs its content.
  Result<std::optional<Found>> find(const ipld::Step& step) {
    return find(step.cid, ipld::needs_block(step) ? read_always : read_never);
  }

  // Reads a block that must be there.
  Result<Found> load(const Cid& cid) {
    if (auto found = TRY(find(cid, read_always))) return *std::move(found);
    return fail(ErrorCode::not_found, "block {} is not in the repo", cid.to_string());
  }

  // Called when the walk goes idle, so that an idle walk holds no descriptor.
  virtual void close_files() {}

 protected:
  virtual Result<std::optional<Found>> find_stored(const Cid& cid, std::size_t read_up_to) = 0;
};

// For a caller that takes any other error for damage, and would then drop what is only out of
// reach.
template <typename T, typename E>
Result<void> unless_unavailable(const std::expected<T, E>& result) {
  if (result || result.error().code != ErrorCode::unavailable) return {};
  return std::unexpected<Error>(result.error());
}

// Like find(), with a source file that has changed counting as absent.
Result<std::optional<Found>> find_if_intact(BlockSource& store, const Cid& cid,
                                            std::size_t read_up_to,
                                            std::string* why_absent = nullptr);
inline Result<std::optional<Found>> find_if_intact(BlockSource& store, const ipld::Step& step,
                                                   std::string* why_absent = nullptr) {
  return find_if_intact(store, step.cid, ipld::needs_block(step) ? read_always : read_never,
                        why_absent);
}

class BlockKeeper : public BlockSource {
 public:
  // Returns false, and does nothing, if the block is already held.
  virtual Result<bool> keep(const ipld::Block& block) = 0;
};

// An application's store, as a walk uses it. Its blocks are taken to match their CIDs.
class ApplicationStore final : public BlockKeeper {
 public:
  explicit ApplicationStore(std::shared_ptr<BlockStore> store) : store_(std::move(store)) {}

  Result<bool> keep(const ipld::Block& block) override;

 private:
  Result<std::optional<Found>> find_stored(const Cid& cid, std::size_t read_up_to) override;

  std::shared_ptr<BlockStore> store_;
};

}  // namespace dagferry::storage
