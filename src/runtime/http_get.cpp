#include "runtime/http_get.hpp"

#include <cstdlib>

#include "base/text.hpp"

namespace dagferry::runtime {
namespace {

constexpr long redirects_max = 5;
constexpr long connect_seconds_max = 30;
constexpr long receive_bytes = 256 << 10;
constexpr std::size_t arrived_bytes_max = 1 << 20;
constexpr curl_off_t retry_after_seconds_max = curl_off_t{24} * 3600;
constexpr int poll_milliseconds = 1000;

CURLM* connections_of_this_thread(const Curl& curl) {
  thread_local const std::unique_ptr<CURLM, decltype(curl.multi_cleanup)> connections(
      curl.multi_init(), curl.multi_cleanup);
  return connections.get();
}

std::string ca_file_in_environment() {
  for (const char* name : {"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (const char* file = ::secure_getenv(name); file != nullptr && *file != '\0') return file;
  }
  return "";
}

}  // namespace

HttpGet::HttpGet(const Curl& curl, const std::string& url, const Options& options,
                 std::stop_token stop)
    : curl_(&curl),
      stop_(std::move(stop)),
      connections_(connections_of_this_thread(curl)),
      handle_(curl.easy_init()) {
  if (connections_ == nullptr || handle_ == nullptr) {
    result_ = CURLE_FAILED_INIT;
    return;
  }
  const auto set = [this](CURLoption option, auto value) {
    if (const CURLcode code = curl_->easy_setopt(handle_, option, value); code != CURLE_OK)
      result_ = code;
  };
  for (const std::string& header : options.headers)
    headers_ = curl.slist_append(headers_, header.c_str());
  if (!options.token.empty()) {
    // After a redirect, libcurl sends this header only to the same scheme, host and port.
    headers_ = curl.slist_append(headers_, ("Authorization: Bearer " + options.token).c_str());
    if (!lower_case(url).starts_with("https://")) set(CURLOPT_PROXY, "");
  }
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_HTTPHEADER, headers_);
  set(CURLOPT_USERAGENT, "dagferry/" DAGFERRY_VERSION);
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, redirects_max);
  set(CURLOPT_CONNECTTIMEOUT, connect_seconds_max);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_BUFFERSIZE, receive_bytes);
  set(CURLOPT_ERRORBUFFER, error_text_.data());
  set(CURLOPT_WRITEFUNCTION, &on_body);
  set(CURLOPT_WRITEDATA, this);
  const std::string ca_file = options.ca_file.empty() ? ca_file_in_environment() : options.ca_file;
  if (!ca_file.empty()) {
    set(CURLOPT_CAINFO, ca_file.c_str());
    set(CURLOPT_PROXY_CAINFO, ca_file.c_str());
    // libcurl would otherwise trust the system's folder of certificates as well.
    set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
    set(CURLOPT_PROXY_CAPATH, static_cast<const char*>(nullptr));
  }
  if (!result_ && curl.multi_add_handle(connections_, handle_) != CURLM_OK)
    result_ = CURLE_FAILED_INIT;
}

HttpGet::~HttpGet() {
  curl_->multi_remove_handle(connections_, handle_);
  curl_->easy_cleanup(handle_);
  curl_->slist_free_all(headers_);
}

std::size_t HttpGet::on_body(char* data, std::size_t /*one*/, std::size_t size, void* self) {
  HttpGet& get = *static_cast<HttpGet*>(self);
  if (get.arrived_.size() >= arrived_bytes_max) {
    get.paused_ = true;
    return CURL_WRITEFUNC_PAUSE;
  }
  append(get.arrived_, as_bytes({data, size}));
  return size;
}

Result<void> HttpGet::await_body(const std::function<void()>& before_waiting) {
  if (taken_ < arrived_.size()) return {};
  arrived_.clear();
  taken_ = 0;
  if (std::exchange(paused_, false)) curl_->easy_pause(handle_, CURLPAUSE_CONT);
  const std::stop_callback on_stop(stop_, [this] { curl_->multi_wakeup(connections_); });
  while (arrived_.empty() && !result_) {
    if (stop_.stop_requested()) return fail(ErrorCode::interrupted, "interrupted");
    int count = 0;
    if (curl_->multi_perform(connections_, &count) != CURLM_OK) result_ = CURLE_FAILED_INIT;
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-union-access)
    if (const CURLMsg* ended = curl_->multi_info_read(connections_, &count))
      result_ = ended->data.result;
    if (!arrived_.empty() || result_) break;
    if (before_waiting) before_waiting();
    curl_->multi_poll(connections_, nullptr, 0, poll_milliseconds, nullptr);
  }
  const CURLcode code = result_.value_or(CURLE_OK);
  if (arrived_.empty() && code != CURLE_OK) return std::unexpected(describe(code));
  return {};
}

Result<HttpGet::Head> HttpGet::read_head() {
  TRY(await_body({}));
  Head head;
  const char* type = nullptr;
  curl_off_t seconds = 0;
  curl_->easy_getinfo(handle_, CURLINFO_RESPONSE_CODE, &head.status);
  curl_->easy_getinfo(handle_, CURLINFO_CONTENT_TYPE, &type);
  curl_->easy_getinfo(handle_, CURLINFO_RETRY_AFTER, &seconds);
  head.type = lower_case(type != nullptr ? type : "");
  head.retry_after =
      std::chrono::seconds(std::clamp<curl_off_t>(seconds, 0, retry_after_seconds_max));
  return head;
}

Result<std::size_t> HttpGet::read(MutableBytes out, const std::function<void()>& before_waiting) {
  TRY(await_body(before_waiting));
  const std::size_t size = std::min(out.size(), arrived_.size() - taken_);
  copy_bytes(ByteView(arrived_).subspan(taken_, size), out);
  taken_ += size;
  return size;
}

Error HttpGet::describe(CURLcode code) const {
  const std::string text =
      escape(error_text_.front() != '\0' ? error_text_.data() : curl_->easy_strerror(code));
  switch (code) {
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_SSL_CACERT_BADFILE:
      return {ErrorCode::unreachable, "cannot connect: " + text};
    case CURLE_PEER_FAILED_VERIFICATION:
      return {ErrorCode::wrong_peer, "its certificate is not trusted: " + text};
    case CURLE_TOO_MANY_REDIRECTS:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_WEIRD_SERVER_REPLY:
      return {ErrorCode::protocol, text};
    default:
      return {ErrorCode::disconnected, "the response broke off: " + text};
  }
}

}  // namespace dagferry::runtime
