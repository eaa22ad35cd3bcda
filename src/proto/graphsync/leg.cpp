#include "proto/graphsync/leg.hpp"

#include "base/numbers.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "ipld/dag_cbor.hpp"
#include "unixfs/views.hpp"

namespace dagferry::graphsync {

Request make_request(const Cid& root, const ipld::Query& query, const RequestInfo& info) {
  Request request{.root = root,
                  .selector = ipld::dag_cbor::encode(query.syntax),
                  .priority = info.priority,
                  .extensions = info.extensions};
  random_bytes(request.id);
  // Go would otherwise leave out blocks that it sent for another of our requests.
  request.extensions.emplace(extension::dedup_by_key,
                             ipld::dag_cbor::encode(ipld::Value(to_hex(request.id))));
  return request;
}

Request Leg::make_request(const RequestInfo& info) const {
  using ipld::Value;
  using ipld::dag_cbor::encode;
  Request request = graphsync::make_request(plan_.root, plan_.query, info);
  Extensions& extensions = request.extensions;
  extensions.emplace(extension::skip_repeats, encode_flag(true));
  extensions.emplace(extension::pause, encode_flag(true));
  if (plan_.start) extensions.emplace(extension::start_at, encode_start(*plan_.start));
  if (plan_.skip_first > 0) {
    extensions.emplace(extension::do_not_send_first,
                       encode(Value(ipld::Integer{false, plan_.skip_first})));
  }
  return request;
}

void Leg::push(Response response) {
  if (ended_by_peer_) return;
  if (!walker_ && plan_.start && find_flag(response.extensions, extension::start_at) == true) {
    start_confirmed_ = true;
  }
  if (find_flag(response.extensions, extension::pause) == true) can_pause_ = true;
  ended_by_peer_ = is_terminal(response.status);
  finished_by_peer_ = ended_by_peer_ && response.status < Status::rejected;
  responses_.push_back(std::move(response));
}

ipld::Walker& Leg::walker() {
  if (walker_) return *walker_;
  ipld::Walker& made = walker_.emplace(plan_.root, plan_.query.selector, unixfs::views());
  if (start_confirmed_ && plan_.start) made.start_at(*plan_.start);
  return made;
}

bool Leg::has_next(const Cid& cid) const {
  if (responses_.empty() || entries_taken_ == responses_.front().entries.size()) return false;
  return responses_.front().entries[entries_taken_].cid == cid;
}

bool Leg::was_skipped(std::uint64_t index) const {
  return !start_confirmed_ && index <= plan_.skip_first;
}

bool Leg::is_over() const { return ended_by_peer_ || is_finished(); }

bool Leg::is_finished() const {
  return finished_by_peer_ || walk_failed_ || (walker_ && walker_->step() == nullptr);
}

Result<Leg::Next> Leg::next(storage::BlockSource& store, ipld::SeenSet& missing) {
  while (!responses_.empty() && responses_.front().entries.empty() &&
         !is_terminal(responses_.front().status)) {
    responses_.pop_front();
  }
  const bool has_entry = !responses_.empty() && entries_taken_ < responses_.front().entries.size();
  if (has_entry && plan_.needs_start && !start_confirmed_) return Unconfirmed{};
  if (walker_ || has_entry) {
    if (auto stopped = TRY(pass_unreported(store, missing))) return *std::move(stopped);
  }
  if (responses_.empty()) return Starved{};

  Response& response = responses_.front();
  if (!has_entry) return Refused{response.status, Reason::find(response.extensions)};
  Next next = TRY(verify(std::move(response.entries[entries_taken_++]), store));
  if (entries_taken_ < response.entries.size()) return next;

  if (auto* verified = std::get_if<Verified>(&next)) {
    verified->reason = Reason::find(response.extensions);
  }
  entries_taken_ = 0;
  response.entries.clear();
  if (!is_terminal(response.status)) responses_.pop_front();
  return next;
}

// The responder lists neither the blocks on the way to the start, nor those in a view's cache.
Result<std::optional<Leg::Next>> Leg::pass_unreported(storage::BlockSource& store,
                                                      ipld::SeenSet& missing) {
  ipld::Walker& walk = walker();
  while (!walk_failed_ && walk.step() != nullptr) {
    const ipld::Step& step = *walk.step();
    if (!step.replayed && !step.cached) return std::nullopt;
    if (!step.replayed &&
        TRY(missing.find(ipld::SeenKey::of(ipld::seen_missing, step.cid.bytes())))) {
      return std::nullopt;
    }
    const auto found = TRY(find_if_intact(store, step));
    if (!found) return Unconfirmed{};
    TRY(walk.supply(found->view(), found->size));
  }
  return Finished{};
}

Result<Leg::Next> Leg::verify(Entry entry, storage::BlockSource& store) {
  ipld::Walker& walk = walker();
  const ipld::Step& step = *walk.step();
  if (entry.cid != step.cid) {
    return fail(ErrorCode::protocol, "the peer answered with block {} where the walk needs {}",
                entry.cid.to_string(), step.cid.to_string());
  }
  const std::uint64_t index = saturating_add(walk.covered().loads, 1);
  if (entry.action == Action::missing) {
    walk_failed_ = !walk.skip_missing();
  } else if (entry.action == Action::skipped) {
    // Our own walk decides what is complete, so a false claim about the blocks below does no harm.
    if (!store.find(step.cid, storage::read_never).value_or(std::nullopt)) {
      return fail(ErrorCode::protocol, "the peer skipped {} as a repeat, but never sent it",
                  step.cid.to_string());
    }
    TRY(walk.skip_repeat());
  } else if (entry.block) {
    // A block that cannot be walked is verified all the same, and our own walk reports it.
    walk_failed_ = !walk.supply(entry.block->data().view());
  } else if (needs_block(step)) {
    const auto found = TRY(find_if_intact(store, step));
    if (!found) return Withheld{step.cid, index};
    TRY(walk.supply(found->view()));
  } else {
    TRY(walk.supply({}));
  }
  return Verified{std::move(entry), index};
}

}  // namespace dagferry::graphsync
