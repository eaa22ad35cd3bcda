#pragma once

#include "base/timers.hpp"
#include "transfer/journal_writer.hpp"
#include "transfer/slots.hpp"

namespace dagferry::transfer {

class Transfer;

// What all the transfers of a Manager share.
struct Context {
  const Config& config;
  JournalWriter journal;
  Slots slots;
  // Gives a transfer the channels and the sources that its record calls for.
  std::function<Result<void>(Transfer&)> add_remotes;

  Timers<TransferId> timers;
  // Those that something has happened to, in that order.
  std::vector<TransferId> changed;
  // The running fetches. They have the odd IDs, and peers' requests the even ones.
  std::map<RequestId, Transfer*> fetches;
  RequestId next_request = 1;
  // In this run.
  std::uint64_t restarts = 0;
};

}  // namespace dagferry::transfer
