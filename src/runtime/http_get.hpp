#pragma once

#include <functional>
#include <optional>
#include <stop_token>

#include "base/bytes.hpp"
#include "base/time.hpp"
#include "runtime/curl.hpp"

namespace dagferry::runtime {

// One HTTP or HTTPS GET, whose body is read as from a pipe. It follows a few redirects, and obeys
// the usual variables for proxies and certificates. Only `stop` ends a wait, so the caller must
// keep the deadline. A thread's requests share their connections.
class HttpGet {
 public:
  struct Head {
    long status = 0;
    // In lower case.
    std::string type;
    Duration retry_after{};
  };

  struct Options {
    std::vector<std::string> headers;
    // Sent as a bearer token: to the URL's own scheme, host and port, and never through a proxy
    // that could read it.
    std::string token;
    // Replaces the system's certificates, and those that the variables name.
    std::string ca_file;
  };

  HttpGet(const Curl& curl, const std::string& url, const Options& options, std::stop_token stop);
  HttpGet(const HttpGet&) = delete;
  HttpGet& operator=(const HttpGet&) = delete;
  ~HttpGet();

  // Comes first.
  Result<Head> read_head();
  // Zero at the body's end. `before_waiting` is called if nothing has arrived yet.
  Result<std::size_t> read(MutableBytes out, const std::function<void()>& before_waiting = {});

 private:
  static std::size_t on_body(char* data, std::size_t /*one*/, std::size_t size, void* self);
  Result<void> await_body(const std::function<void()>& before_waiting);
  [[nodiscard]] Error describe(CURLcode code) const;

  const Curl* curl_;
  std::stop_token stop_;
  CURLM* connections_;
  CURL* handle_;
  curl_slist* headers_ = nullptr;
  std::array<char, CURL_ERROR_SIZE> error_text_{};
  Bytes arrived_;
  std::size_t taken_ = 0;
  bool paused_ = false;
  std::optional<CURLcode> result_;
};

}  // namespace dagferry::runtime
