#pragma once

#include <atomic>
#include <stop_token>

#include "api/message.hpp"

namespace dagferry::api {

// Answers the HTTP/1.1 requests on a connected socket, until the client leaves or is too slow, or
// until `stop`. Does not close the socket. `is_answering` is set while a request is with `handler`.
void converse(int socket, const Handler& handler, const std::stop_token& stop,
              std::atomic<bool>& is_answering);

}  // namespace dagferry::api
