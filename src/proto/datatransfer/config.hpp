#pragma once

#include "transfer/config.hpp"

namespace dagferry::datatransfer {

// What the channels need, beyond what any transfer does.
struct Config : transfer::Config {
  std::map<std::string, std::shared_ptr<Validator>> validators;
  // Those whose validators are the library's own, and take no further vouchers.
  std::set<std::string> own_voucher_types;
  // Whether the peer may open this channel, before any validator is asked. If unset, it may.
  std::function<Result<void>(const TransferInfo&)> gate;
  // For a channel that a peer opens now.
  std::function<MonitorOptions()> responder_monitor;
  // All that we hold, for our own pushes.
  std::function<std::unique_ptr<storage::BlockSource>()> make_push_source;

  // What a peer pulls, in our own terms.
  struct Pulled {
    std::string path;
    // Of all that the pull's selector covers, if that is known.
    std::optional<std::uint64_t> bytes;
  };
  // Called within a job. May be unset.
  std::function<Pulled(const TransferInfo&)> describe_pull;
};

}  // namespace dagferry::datatransfer
