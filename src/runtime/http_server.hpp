// An asynchronous HTTP/1.1 server. One thread moves all bytes, and a fixed pool runs the routes, so
// an idle or slow client holds no thread.
#pragma once

#include "base/os/file.hpp"
#include "dagferry/http.hpp"
#include "net/http_message.hpp"

namespace dagferry::runtime {

struct HttpRoutes {
  // For messages: "admin" or "gateway".
  std::string name;
  // If so, the port does not open where tokens would not be safe.
  bool needs_tokens = false;
  // Runs on the pool, as the response's stream does, and may block.
  std::function<net::http::Response(const net::http::Request&)> answer;
  // Words the refusal of a request that is malformed or too large, or whose route threw.
  std::function<net::http::Response(int status, const Error&)> refuse;
};

Result<HttpServer> listen_for_http(const HttpOptions& options, HttpRoutes routes);

// A server without a port, for Unix sockets that were accepted elsewhere.
Result<std::shared_ptr<detail::HttpLoop>> start_http_loop(HttpRoutes routes);
void adopt_socket(detail::HttpLoop& loop, Descriptor socket);

}  // namespace dagferry::runtime
