#include "fetch/stream_verifier.hpp"

#include "base/limits.hpp"
#include "base/numbers.hpp"
#include "unixfs/views.hpp"

namespace dagferry::fetch {

void StreamVerifier::push(Blocks blocks) {
  if (blocks.request != request_) return;
  if (!walker_ && plan_.walk.start && blocks.began_at_start) began_at_start_ = true;
  blocks_.push_back(std::move(blocks));
}

void StreamVerifier::push(Ended ended) {
  if (ended.request == request_) ended_ = std::move(ended);
}

ipld::Walker& StreamVerifier::walker() {
  if (walker_) return *walker_;
  ipld::Walker& made = walker_.emplace(plan_.root, plan_.walk.query.selector, unixfs::views());
  if (began_at_start_ && plan_.walk.start) made.start_at(*plan_.walk.start);
  return made;
}

Result<StreamVerifier::Next> StreamVerifier::next() {
  const bool has_entry = !blocks_.empty();
  if (has_entry && plan_.needs_start && !began_at_start_) return StartIgnored{};
  if (walker_ || has_entry) {
    if (auto stopped = TRY(pass_unreported())) return *std::move(stopped);
  }
  if (!has_entry) return ended_ ? Next(*ended_) : Starved{};

  Blocks& blocks = blocks_.front();
  Entry entry = std::move(blocks.entries[entries_taken_++]);
  if (entries_taken_ == blocks.entries.size()) {
    if (entry.kind == Entry::Kind::missing) missing_->explain(entry.cid, blocks.why_missing);
    entries_taken_ = 0;
    blocks_.pop_front();
  }
  return verify(std::move(entry));
}

// The source lists neither the blocks on the way to the start, nor those in a view's cache.
Result<std::optional<StreamVerifier::Next>> StreamVerifier::pass_unreported() {
  ipld::Walker& walk = walker();
  for (std::uint64_t loads = 1; !is_finished(); ++loads) {
    const ipld::Step& step = *walk.step();
    if (!step.replayed && (!step.cached || TRY(missing_->contains(step.cid)))) return std::nullopt;
    if (loads > limits::repeated_loads)
      return fail(ErrorCode::limit, "a sharded folder repeats its shards too often to walk");
    const auto found = TRY(find_if_intact(*store_, step));
    if (!found) return StartIgnored{};
    TRY(walk.supply(found->view(), found->size));
  }
  return Finished{};
}

Result<StreamVerifier::Next> StreamVerifier::verify(Entry entry) {
  ipld::Walker& walk = walker();
  const ipld::Step& step = *walk.step();
  if (entry.cid != step.cid) {
    return make_error(ErrorCode::protocol,
                      "the peer answered with block {} where the walk needs {}",
                      entry.cid.to_string(), step.cid.to_string());
  }
  const std::uint64_t index = saturating_add(walk.covered().loads, 1);
  if (entry.kind == Entry::Kind::missing) {
    walk_failed_ = !walk.skip_missing();
  } else if (entry.kind == Entry::Kind::repeat) {
    // Our own walk decides what is complete, so a false claim about the blocks below does no harm.
    TRY(walk.skip_repeat());
  } else if (entry.block) {
    // A block that cannot be walked is verified all the same, and our own walk reports it.
    walk_failed_ = !walk.supply(entry.block->data().view());
  } else if (needs_block(step)) {
    const auto found = TRY(find_if_intact(*store_, step));
    if (!found) return Withheld{step.cid, index};
    TRY(walk.supply(found->view()));
  } else {
    TRY(walk.supply({}));
  }
  return Verified{std::move(entry), index};
}

}  // namespace dagferry::fetch
