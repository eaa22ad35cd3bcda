#pragma once

#include "net/http_client.hpp"
#include "runtime/loop.hpp"

namespace dagferry::runtime {

// libcurl on the loop, which obeys the usual variables for proxies and certificates. Use it on the
// loop's thread, and destroy it between Loop::stop() and the loop's destructor. Its responses may
// be destroyed later.
std::unique_ptr<net::HttpClient> make_http_client(Loop& loop);

}  // namespace dagferry::runtime
