#pragma once

#include "net/multiaddr.hpp"
#include "proto/graphsync/requester.hpp"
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

using DialCallback = std::function<void(const Result<net::ConnectionId>&, Instant now)>;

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
  graphsync::EventSink* events = nullptr;
  // May be null.
  std::shared_ptr<Policy> policy;
  std::map<std::string, std::shared_ptr<Validator>> validators;
  // Those whose validators are the library's own, and take no further vouchers.
  std::set<std::string> own_voucher_types;

  // Calls back once, by a deadline of its own, and never at once.
  std::function<void(const std::vector<net::Multiaddr>&, DialCallback)> dial;
  std::function<Result<std::shared_ptr<graphsync::Courier>>(
      const std::string& url, const std::string& token, const std::string& ca_file,
      graphsync::Courier::Deliver)>
      open_gateway;
  // Whether the peer may open this channel, before any validator is asked. If unset, it may.
  std::function<Result<void>(const TransferInfo&)> gate;
  // For a channel that a peer opens now.
  std::function<MonitorOptions()> responder_monitor;
  // For a detached pull, or for a push that we receive, into the store if there is one.
  std::function<Result<graphsync::Requester::Setup>(const Record&,
                                                    const std::shared_ptr<BlockStore>&)>
      make_fetch;
  // All that we hold, for our own pushes.
  std::function<std::unique_ptr<storage::BlockSource>()> make_push_source;
};

}  // namespace dagferry::transfer
