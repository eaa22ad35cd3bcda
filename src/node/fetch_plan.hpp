#pragma once

#include "dagferry/transfer.hpp"
#include "graphsync/download.hpp"
#include "p2p/address.hpp"
#include "store/repo.hpp"

namespace dagferry::detail {

// A GetRequest, checked and turned into what the requester needs. Nothing is written yet.
struct FetchPlan {
  graphsync::Wanted wanted;
  std::unique_ptr<ipld::Destination> destination;
  std::vector<p2p::Address> sources;

  // `stop` ends a wait on a stream.
  static Result<FetchPlan> make(const GetRequest& request, store::Repo& repo, std::stop_token stop);
};

}  // namespace dagferry::detail
