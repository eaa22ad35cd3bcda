#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <stop_token>

#include "base/os/file.hpp"
#include "base/time.hpp"
#include "s3/profile.hpp"
#include "s3/url.hpp"

namespace dagferry::s3 {

struct Request {
  const char* method = "GET";
  Url url;
  std::map<std::string, std::string> query;
  std::vector<std::string> headers;
  // Its whole content is sent.
  const File* upload = nullptr;
  // If not empty, a success's body goes here, and what does not fit is not read.
  MutableBytes room;
  std::stop_token stop;
};

struct Response {
  long status = 0;
  // Their names are in lower case.
  std::map<std::string, std::string> headers;
  std::string body;
  // Of the request's room.
  std::size_t filled = 0;

  [[nodiscard]] bool is_success() const { return status / 100 == 2; }
};

// Sends signed requests, and keeps their connections. Safe to use from several threads.
class Session {
 public:
  Session() = default;
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Repeats the request after throttling, a conflict, a server's error or a broken connection, for
  // up to 30 s. Gives any other response as it is.
  Result<Response> send(const Request& request);
  // `unavailable`, in words that name the cause and no secret.
  std::unexpected<Error> fail_with(const Request& request, const Response& response);

 private:
  Result<Profile> profile_for(const std::string& bucket);
  // Returns whether the response has named another region for the bucket.
  bool learn_region(const std::string& bucket, const Profile& used, Response& response);
  Result<Response> send_once(const Request& request, const Profile& profile,
                             const std::string& payload_hash);

  std::mutex mutex_;
  std::optional<Profile> profile_;
  Instant reload_at_ = Instant::min();
  // Set while the old credentials stay in use because the last reload failed.
  std::string reload_error_;
  std::map<std::string, std::string> regions_;
  // Of libcurl. Each keeps a connection.
  std::vector<void*> idle_handles_;
  // Until then, a server that does not answer is more likely mistyped than busy.
  std::atomic<bool> has_answered_ = false;
};

}  // namespace dagferry::s3
