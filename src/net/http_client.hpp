// HTTP for state machines: the runtime implements it with libcurl, and the simulator in memory.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/bytes.hpp"
#include "base/result.hpp"
#include "base/time.hpp"

namespace dagferry::net {

struct HttpRequest {
  std::string url;
  // Each is "Name: value".
  std::vector<std::string> headers;
  // Sent as a bearer token: only to the URL's own scheme, host and port, and never through a proxy
  // that could read it.
  std::string token;
  // Replaces the system's certificates, and those that the environment names.
  std::string ca_file;
  // Connects to no private or loopback address, whatever names resolve to or redirects say. Even
  // without this, no redirect leads from a public address to a private one.
  bool public_only = false;
};

struct HttpHead {
  int status = 0;
  // In lower case.
  std::string content_type;
  Duration retry_after{};
};

// The response to one request, as it arrives. Destroying it cancels the request. Only connecting
// has a deadline, so the owner must watch for stalls.
class HttpResponse {
 public:
  // The server is held back while this much has arrived and was not read.
  static constexpr std::size_t unread_bytes_max = 1 << 20;

  virtual ~HttpResponse() = default;

  // Of the last response, after redirects. It is known once read() has given a byte or an end
  // that is no error. A 200 is also known if its body broke off before the first byte.
  [[nodiscard]] virtual const std::optional<HttpHead>& head() const = 0;
  // Replaces `body` by what has arrived since the last call. Once no more follows, it also says
  // whether the response was whole. The codes are `unreachable`, `wrong_peer` for a certificate
  // that is not trusted, `protocol`, `disconnected`, and `io` for our own lack of memory.
  virtual std::optional<Result<void>> read(Bytes& body) = 0;
};

class HttpClient {
 public:
  virtual ~HttpClient() = default;

  // Follows a few redirects. `wake` is called when read() has something new: never from within a
  // call to the client or the response, and never once the response is destroyed.
  virtual std::unique_ptr<HttpResponse> get(const HttpRequest& request,
                                            std::function<void()> wake) = 0;
};

}  // namespace dagferry::net
