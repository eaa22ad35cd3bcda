#pragma once

#include "s3/session.hpp"
#include "s3/xml.hpp"

namespace dagferry::s3 {

// The few operations of S3 that dagferry needs. Whatever does not tell of the object itself, such
// as a refusal or an outage, fails with `unavailable`. Safe to use from several threads.
class Client {
 public:
  struct Range {
    ObjectStatus object;
    SharedBytes bytes;
  };

  Result<std::optional<ObjectStatus>> head(const Url& url);
  // Shorter than `size` if the object ends first. Fails with `source_changed` if it is gone, ends
  // before the range, or has another ETag than one that is given.
  Result<Range> get(const Url& url, const std::string& etag, std::uint64_t offset, std::size_t size,
                    const std::stop_token& stop = {});
  // One page of what lies directly under the URL. `query` may go on from an earlier one.
  Result<ListingPage> list(const Url& folder, std::map<std::string, std::string> query = {});
  // With `is_new`, an object that is there stays, if the server knows that condition.
  Result<void> put(const Url& url, const File& content, bool is_new);
  Result<void> remove(const Url& url);

 private:
  Session session_;
};

}  // namespace dagferry::s3
