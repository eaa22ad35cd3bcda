#include "s3/client.hpp"

#include <curl/curl.h>

#include "base/numbers.hpp"
#include "base/text.hpp"

namespace dagferry::s3 {
namespace {

Result<ObjectStatus> status_in(Response& response, const Url& url) {
  const std::string& range = response.headers["content-range"];
  const auto size =
      parse_number<std::uint64_t>(response.status == 206 ? range.substr(range.rfind('/') + 1)
                                                         : response.headers["content-length"]);
  const std::time_t modified = curl_getdate(response.headers["last-modified"].c_str(), nullptr);
  if (!size)
    return fail(ErrorCode::unavailable, "the S3 server gave no size for {}",
                quote(url.to_string()));
  return ObjectStatus{without_quotes(response.headers["etag"]), *size,
                      Time(std::chrono::seconds(std::max<std::time_t>(modified, 0)))};
}

}  // namespace

Result<std::optional<ObjectStatus>> Client::head(const Url& url) {
  const Request request{"HEAD", url};
  Response response = TRY(session_.send(request));
  if (response.status == 404) return std::nullopt;
  if (response.is_success()) return TRY(status_in(response, url));
  // Only a body names the cause.
  TRY(get(url, "", 0, 1));
  return session_.fail_with(request, response);
}

Result<Client::Range> Client::get(const Url& url, const std::string& etag, std::uint64_t offset,
                                  std::size_t size, const std::stop_token& stop) {
  Buffer buffer(size);
  Request request{.url = url,
                  .headers = {fmt::format("Range: bytes={}-{}", offset, offset + size - 1)},
                  .room = buffer.span(),
                  .stop = stop};
  if (!etag.empty()) request.headers.push_back(fmt::format("If-Match: \"{}\"", etag));
  Response response = TRY(session_.send(request));
  const auto fail_changed = [&url] {
    return fail(ErrorCode::source_changed, "{} was changed or removed", quote(url.to_string()));
  };
  if (response.status == 412 || response.status == 416 ||
      (response.status == 404 && error_code_in(response.body) != "NoSuchBucket"))
    return fail_changed();
  if (!response.is_success()) return session_.fail_with(request, response);
  // Some servers ignore If-Match, and some ignore Range.
  const ObjectStatus object = TRY(status_in(response, url));
  if (!etag.empty() && object.etag != etag) return fail_changed();
  const bool starts_right =
      response.status == 206
          ? response.headers["content-range"].starts_with(fmt::format("bytes {}-", offset))
          : offset == 0;
  if (!starts_right || response.filled != std::min<std::uint64_t>(size, object.size - offset)) {
    return fail(ErrorCode::unavailable,
                "the S3 server did not give the range of {} that it was asked for",
                quote(url.to_string()));
  }
  const SharedBytes whole = std::move(buffer).freeze();
  const ByteView filled = whole.view().first(response.filled);
  return Range{object, filled.size() < size / 2 ? Buffer::copy_of(filled) : whole.share(filled)};
}

Result<ListingPage> Client::list(const Url& folder, std::map<std::string, std::string> query) {
  query.insert({{"list-type", "2"},
                {"delimiter", "/"},
                {"encoding-type", "url"},
                {"prefix", folder.prefix()}});
  const Request request{.url = {folder.bucket}, .query = std::move(query)};
  const Response response = TRY(session_.send(request));
  if (!response.is_success()) return session_.fail_with(request, response);
  return parse_listing(response.body);
}

Result<void> Client::put(const Url& url, const File& content, bool is_new) {
  Request request{.method = "PUT", .url = url, .upload = &content};
  if (is_new) request.headers.emplace_back("If-None-Match: *");
  const Response response = TRY(session_.send(request));
  if (is_new && response.status == 501) return put(url, content, false);
  if (response.is_success() || (is_new && response.status == 412)) return {};
  return session_.fail_with(request, response);
}

Result<void> Client::remove(const Url& url) {
  const Request request{"DELETE", url};
  const Response response = TRY(session_.send(request));
  if (response.is_success() || response.status == 404) return {};
  return session_.fail_with(request, response);
}

}  // namespace dagferry::s3
