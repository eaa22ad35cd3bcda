#pragma once

#include "dagferry/limits.hpp"
#include "fetch/driver.hpp"
#include "transfer/record.hpp"

namespace dagferry::transfer {

// Turns the loop's instants into the absolute times that are stored, and back. The offset is fixed
// for a run, so that setting the system's clock ends no transfer.
struct Calendar {
  Instant instant;
  Time time;

  [[nodiscard]] Time time_of(Instant when) const {
    return time + std::chrono::floor<Time::duration>(when - instant);
  }
  [[nodiscard]] Instant instant_of(Time when) const { return instant + (when - time); }
};

// What the state machines get from whoever drives them.
struct Config {
  Limits limits;
  Calendar calendar;
  // For IDs and for jitter.
  std::uint64_t seed = 0;
  JobQueue run;
  // Apart from the rest, so that a commit never waits behind a transfer's own work.
  JobQueue run_journal;
  // Used only within jobs.
  storage::Journal* journal = nullptr;
  EventSink* events = nullptr;
  // May be null.
  std::shared_ptr<Policy> policy;
  // For a detached pull, or for a push that we receive, into the store if there is one.
  std::function<Result<fetch::Driver::Setup>(const Record&, const std::shared_ptr<BlockStore>&)>
      make_fetch;
};

}  // namespace dagferry::transfer
