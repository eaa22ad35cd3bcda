// The client of the trustless gateway protocol.
#pragma once

#include "base/job.hpp"
#include "fetch/source.hpp"
#include "net/http_client.hpp"

namespace dagferry::gateway {

struct Endpoint {
  // Without "/ipfs" or a closing slash.
  std::string url;
  std::string token;
  std::string ca_file;
  // See net::HttpRequest.
  bool public_only = false;
};

// `jobs` hashes the blocks. Fails with `invalid_argument` if the URL does not parse.
Result<std::unique_ptr<fetch::Source>> open_source(net::HttpClient& http, JobQueue jobs,
                                                   Endpoint endpoint);

}  // namespace dagferry::gateway
