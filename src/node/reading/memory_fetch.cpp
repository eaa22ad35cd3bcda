#include "node/reading/memory_fetch.hpp"

#include "base/text.hpp"
#include "node/start_thread.hpp"
#include "node/versions/fetching.hpp"
#include "repo/output/transient_output.hpp"
#include "repo/reader.hpp"

namespace dagferry::detail {

// Its store is the fetch's own blocks, the cache and the repo.
class MemoryFetch::Output final : public repo::TransientOutput, private storage::BlockKeeper {
 public:
  Output(MemoryFetch& fetch, repo::Repo& repo)
      : TransientOutput(repo), fetch_(&fetch), reader_(repo, {}) {}

  storage::BlockKeeper& store() override { return *this; }
  Result<void> close(ByteView /*checkpoint*/, bool /*walked_to_end*/) override {
    fetch_->end_walk();
    return {};
  }

 private:
  // What each load counts as, which bounds a walk through a DAG of empty chunks.
  static constexpr std::size_t load_bytes = 64;

  Result<bool> keep(const ipld::Block& block) override {
    if (fetch_->find(block.cid())) return false;
    TRY(add(block.cid(), block.data()));
    return true;
  }

  Result<std::optional<storage::Found>> find_stored(const Cid& cid,
                                                    std::size_t /*read_up_to*/) override {
    CachedBlockPtr block = fetch_->find(cid);
    if (block) return storage::Found{block->data.size(), block->data};
    block = fetch_->cache_->find(cid);
    if (block) {
      TRY(hold(block));
      return storage::Found{block->data.size(), block->data};
    }
    std::optional<storage::Found> found = TRY(reader_.find(cid, storage::read_always));
    if (found) TRY(add(cid, found->data.value_or(SharedBytes())));
    return found;
  }

  void close_files() override { reader_.close_files(); }

  Result<void> on_block(const storage::Visit& visit) override {
    if (visit.fresh != nullptr) TRY(keep(*visit.fresh));
    return fetch_->count(load_bytes);
  }

  Result<void> on_gap(const ipld::Step& step) override {
    return fail(ErrorCode::not_found, "block {} was not found", step.cid.to_string());
  }

  // The copy does not keep a whole message alive, so the cache's bound is one on memory.
  Result<void> add(const Cid& cid, const SharedBytes& data) {
    const auto block = std::make_shared<const CachedBlock>(cid, Buffer::copy_of(data.view()));
    fetch_->cache_->insert(block);
    return hold(block);
  }

  Result<void> hold(const CachedBlockPtr& block) {
    TRY(fetch_->count(block->memory()));
    fetch_->hold(block);
    return {};
  }

  MemoryFetch* fetch_;
  repo::Reader reader_;
};

Result<void> MemoryFetch::start(Core& core, GetRequest request) {
  auto run = [this, &core, wanted = std::move(request)](const std::stop_token& stop) {
    const Outcome outcome =
        run_fetch(core, wanted, {}, {.stop = stop}, std::make_unique<Output>(*this, core.repo()));
    const std::scoped_lock lock(mutex_);
    result_ = outcome.error ? std::unexpected(*outcome.error) : Result<void>();
    changed_.notify_all();
  };
  thread_ = TRY(start_thread(std::move(run)));
  return {};
}

CachedBlockPtr MemoryFetch::find(const Cid& cid) {
  const std::scoped_lock lock(mutex_);
  const auto found = blocks_.find(cid);
  return found != blocks_.end() ? found->second : nullptr;
}

Result<CachedBlockPtr> MemoryFetch::await(const Cid& cid, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait(lock, stop, [&] { return result_ || blocks_.contains(cid); }))
    return fail_interrupted();
  if (const auto found = blocks_.find(cid); found != blocks_.end()) return found->second;
  TRY(*result_);
  return fail(ErrorCode::corrupt, "invalid UnixFS file: its sizes disagree on where block {} is",
              cid.to_string());
}

void MemoryFetch::release() {
  const std::scoped_lock lock(mutex_);
  is_released_ = true;
  if (has_walked_) blocks_.clear();
}

void MemoryFetch::end_walk() {
  const std::scoped_lock lock(mutex_);
  has_walked_ = true;
  if (is_released_) blocks_.clear();
}

bool MemoryFetch::has_ended() {
  const std::scoped_lock lock(mutex_);
  return result_.has_value();
}

void MemoryFetch::hold(const CachedBlockPtr& block) {
  {
    const std::scoped_lock lock(mutex_);
    blocks_.emplace(block->cid, block);
  }
  changed_.notify_all();
}

Result<void> MemoryFetch::count(std::size_t bytes) {
  bytes_ += bytes;
  if (bytes_ <= bytes_max_) return {};
  return fail(ErrorCode::limit, "one read needs over {} of blocks", format_size(bytes_max_));
}

Result<MemoryFetcher::Lease> MemoryFetcher::start(GetRequest request, std::size_t wanted_bytes) {
  // For the blocks on the way to the range, and those that lie across its ends.
  constexpr std::size_t overhead_bytes_max = 64 << 20;
  auto fetch = std::make_unique<MemoryFetch>(cache_, wanted_bytes + overhead_bytes_max);
  TRY(fetch->start(*core_, std::move(request)));
  return Lease(fetch.release(),
               [this](MemoryFetch* done) { retire(std::unique_ptr<MemoryFetch>(done)); });
}

void MemoryFetcher::retire(std::unique_ptr<MemoryFetch> fetch) {
  constexpr std::size_t ending_max = 32;
  fetch->release();
  // It is stopped and joined after the lock is released.
  std::unique_ptr<MemoryFetch> oldest;
  const std::scoped_lock lock(mutex_);
  ending_.push_back(std::move(fetch));
  std::erase_if(ending_, [](const auto& one) { return one->has_ended(); });
  if (ending_.size() <= ending_max) return;
  oldest = std::move(ending_.front());
  ending_.pop_front();
}

}  // namespace dagferry::detail
