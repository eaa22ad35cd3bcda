#pragma once

#include "proto/graphsync/leg.hpp"

namespace dagferry::graphsync {

// The deepest recursion that a stock Go responder accepts.
inline constexpr std::int64_t go_depth_max = 100;

Error describe(const Leg::Refused& refusal);

// Chooses the request to send when our walk needs a block, and learns from how each one ends.
//
// The usual choice is one request for the rest of the walk. Holes in output that is otherwise
// there, and whatever that request could not reach, are asked for by their own CIDs.
class LegPlanner {
 public:
  // `counts_loads` is false if the walk starts at a place of which Go's count is unknown.
  // With `root_only`, the peer serves nothing but this root and query.
  LegPlanner(Cid root, ipld::Query query, bool counts_loads, bool root_only)
      : root_(std::move(root)),
        query_(std::move(query)),
        counts_loads_(counts_loads),
        root_only_(root_only) {}

  // A walk begins. If `expects_holes`, most of what it needs should be here already.
  void begin_walk(bool expects_holes);
  Result<Leg::Plan> plan(const ipld::Walker& walker);

  // How the last leg ended, unless it simply finished. An error ends the transfer.

  // We cancelled it, or the connection went.
  void on_dropped();
  void on_unconfirmed();
  // An error if there is no other way to ask. The next plan is then the same again.
  std::optional<Error> on_refused(const Leg::Refused& refusal);
  Result<void> on_withheld(const Leg& leg, const Leg::Withheld& block);

  // An entry that brought nothing new. False if the leg is no longer worth following.
  bool on_idle_entry();
  void on_progress();

 private:
  [[nodiscard]] bool can_ask_for_rest(const ipld::Walker& walker) const;
  [[nodiscard]] ipld::Query limited(const ipld::Query& query) const;
  void retry();

  Cid root_;
  ipld::Query query_;
  bool counts_loads_;
  bool root_only_;

  bool depth_limited_ = false;
  bool offers_start_ = true;
  std::uint64_t skip_max_ = UINT64_MAX;
  bool asked_for_rest_ = false;
  std::size_t hole_requests_left_ = 0;
  bool last_was_for_rest_ = false;
  bool last_was_unlimited_ = false;
  std::size_t fruitless_refusals_ = 0;
  std::size_t fruitless_legs_ = 0;
  std::uint64_t idle_entries_ = 0;
  std::uint64_t idle_entries_max_ = 1 << 16;
};

}  // namespace dagferry::graphsync
