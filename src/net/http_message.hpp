// Requests and responses as an HTTP server's routes see them.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <stop_token>

#include "base/result.hpp"
#include "base/text.hpp"

namespace dagferry::net::http {

struct Request {
  std::string method;
  // Percent-decoded, as the query is.
  std::string path;
  std::multimap<std::string, std::string> query;
  // Names are in lower case, and the values of a repeated one are joined by commas.
  std::map<std::string, std::string> headers;
  std::string body;
  // The IP address at which it arrived. Empty on a Unix socket.
  std::string local_host;
  // Whom limits count it against: an IPv4 address, or an IPv6 /64.
  std::string client;
  // Set when the server closes, which waits for its routes.
  std::stop_token stop;

  // All three are empty if there is none. Of a repeated parameter, the last value counts.
  [[nodiscard]] std::string header(const std::string& name) const {
    return headers.contains(name) ? headers.at(name) : "";
  }
  [[nodiscard]] std::string parameter(const std::string& name) const {
    return query.contains(name) ? std::prev(query.upper_bound(name))->second : "";
  }
  [[nodiscard]] std::string bearer_token() const {
    const std::string value = header("authorization");
    const std::vector<std::string_view> words = split(value, " ");
    return words.size() == 2 && lower_case(words[0]) == "bearer" ? std::string(words[1]) : "";
  }
};

// The next part of a streamed body. An empty one only sets the time of the next call.
struct Slice {
  // Valid until the next call.
  std::string_view bytes;
  Instant not_before = Instant::min();
};

struct Response {
  int status = 200;
  std::string type;
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
  // In place of `body`, if set. It is called once the previous slice has been written, and returns
  // nothing at the end. An error breaks the response off. It must never wait for the client.
  std::move_only_function<Result<std::optional<Slice>>()> stream;
  // The stream's length, if that is known.
  std::optional<std::size_t> stream_bytes;
};

}  // namespace dagferry::net::http
