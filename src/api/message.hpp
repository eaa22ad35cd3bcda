#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"

namespace dagferry::api {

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

  [[nodiscard]] std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
  // Empty if there is none.
  [[nodiscard]] std::string bearer_token() const;
};

// The body of a response that goes on for a while.
class Stream {
 public:
  virtual ~Stream() = default;
  // Fails once the client has gone, or has taken nothing for too long.
  virtual Result<void> write(std::string_view bytes) = 0;
  // The server is closing.
  [[nodiscard]] virtual bool is_stopped() const = 0;
};

struct Response {
  int status = 200;
  std::string type;
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
  // In place of `body`, if set.
  std::function<Result<void>(Stream&)> stream;
  // Its length, if that is known.
  std::optional<std::size_t> stream_bytes;
  // Ends a stream that failed, for a reader that does not see how HTTP frames it.
  std::string sign_of_failure;
};

// Called on each connection's own thread, and may block.
using Handler = std::function<Response(const Request&)>;

// {"error": {"code": ..., "message": ...}}
Response error_response(int status, std::string_view code, std::string_view message);

}  // namespace dagferry::api
