#include "net/url.hpp"

#include <curl/curl.h>

#include <memory>

#include "base/text.hpp"
#include "net/public_address.hpp"

namespace dagferry::net {
namespace {

std::string host_of_url(CURLU* url) {
  char* text = nullptr;
  if (curl_url_get(url, CURLUPART_HOST, &text, 0) != CURLUE_OK) return "";
  std::string host = lower_case(text);
  curl_free(text);
  return host;
}

bool may_be_public_host(const std::string& host) {
  const bool is_ip6 = host.starts_with('[');
  const auto ip =
      Multiaddr::parse(is_ip6 ? "/ip6/" + host.substr(1, host.size() - 2) : "/ip4/" + host);
  return ip ? may_be_public(*ip) : !is_ip6 && may_be_public({{{Multiaddr::Code::dns, host}}});
}

}  // namespace

Result<Url> Url::parse(const std::string& text) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  CURLUcode code = curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0);
  for (const CURLUPart secret : {CURLUPART_USER, CURLUPART_PASSWORD}) {
    if (code == CURLUE_OK) code = curl_url_set(url.get(), secret, nullptr, 0);
  }
  char* written = nullptr;
  if (code == CURLUE_OK) code = curl_url_get(url.get(), CURLUPART_URL, &written, 0);
  if (code != CURLUE_OK)
    return fail(ErrorCode::invalid_argument, "the URL is not valid: {}", curl_url_strerror(code));
  std::string printable = escape(written);
  curl_free(written);

  const bool is_https = printable.starts_with("https://");
  if (!is_https && !printable.starts_with("http://"))
    return fail(ErrorCode::invalid_argument, "the URL must start with http:// or https://");
  if (printable.ends_with('/')) printable.pop_back();
  const std::string host = host_of_url(url.get());
  return Url{is_https, std::move(printable), may_be_public_host(host), host};
}

}  // namespace dagferry::net
