#include "runtime/curl_client.hpp"

#include <curl/curl.h>
#include <netdb.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <cstdlib>
#include <map>

#include "base/numbers.hpp"
#include "base/os/fork_guard.hpp"
#include "base/text.hpp"
#include "net/public_address.hpp"
#include "net/url.hpp"

namespace dagferry::runtime {
namespace {

constexpr long http_redirects_max = 5;
constexpr long http_connect_seconds_max = 30;
constexpr long idle_connections_max = 64;
constexpr long curl_buffer_bytes = 256 << 10;
constexpr curl_off_t retry_seconds_max = curl_off_t{24} * 3600;

std::string first_set_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = ::secure_getenv(name); value != nullptr && *value != '\0') return value;
  }
  return "";
}

std::string ca_file_of(const net::HttpRequest& request) {
  if (!request.ca_file.empty()) return request.ca_file;
  return first_set_variable({"CURL_CA_BUNDLE", "SSL_CERT_FILE"});
}

// For names: an IP address is judged alike with a proxy and without.
bool may_match_no_proxy(std::string_view host) {
  // libcurl may compare the ASCII form of such a name, which we do not know.
  const bool is_international =
      std::ranges::any_of(host, [](char c) { return static_cast<std::uint8_t>(c) >= 0x80; });
  const std::vector<std::string_view> labels = split(host, ".");
  const std::string list = lower_case(first_set_variable({"no_proxy", "NO_PROXY"}));
  return list == "*" || std::ranges::any_of(split(list, ", \t"), [&](std::string_view entry) {
           const std::vector<std::string_view> domain = split(entry, ".");
           return is_international || (domain.size() <= labels.size() &&
                                       std::equal(domain.rbegin(), domain.rend(), labels.rbegin()));
         });
}

// Of the proxy that the environment names for the URL, as libcurl reads it. Before 8.7, libcurl
// does not tell whether it uses one.
std::optional<int> proxy_port(const net::Url& url) {
  constexpr int default_port = 1080;
  const std::string proxy =
      url.is_https ? first_set_variable({"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"})
                   : first_set_variable({"http_proxy", "all_proxy", "ALL_PROXY"});
  if (proxy.empty() || may_match_no_proxy(url.host)) return std::nullopt;
  const std::vector<std::string_view> parts = split(proxy, ":/");
  return parse_number<int>(parts.empty() ? "" : parts.back())
      .value_or(proxy.starts_with("https:") ? 443 : default_port);
}

Error curl_error(CURLcode code, std::string_view detail) {
  const std::string text = escape(detail.empty() ? curl_easy_strerror(code) : detail);
  switch (code) {
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_FAILED_INIT:
      return {ErrorCode::unreachable, "cannot connect: " + text};
    case CURLE_OUT_OF_MEMORY:
      return {ErrorCode::io, "out of memory"};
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

class CurlResponse;

// Runs libcurl's transfers, by watching the sockets and the timer that it asks for.
class CurlClient final : public net::HttpClient {
 public:
  explicit CurlClient(Loop& loop) : loop_(&loop), timer_(loop.context()) {}
  CurlClient(const CurlClient&) = delete;
  CurlClient& operator=(const CurlClient&) = delete;
  ~CurlClient() override;

  std::unique_ptr<net::HttpResponse> get(const net::HttpRequest& request,
                                         std::function<void()> wake) override;
  void remove(CURL* handle);

 private:
  using Descriptor = boost::asio::posix::stream_descriptor;

  struct Watch {
    explicit Watch(boost::asio::io_context& context) : descriptor(context) {}

    Descriptor descriptor;
    // Both are sets of CURL_POLL_IN and CURL_POLL_OUT.
    int wanted = 0;
    int awaited = 0;
  };

  static int on_socket(CURL* /*handle*/, curl_socket_t socket, int what, void* self,
                       void* /*data*/);
  static int on_timer(CURLM* /*multi*/, long milliseconds, void* self);
  void open();
  void await(const std::shared_ptr<Watch>& watch);
  void act(curl_socket_t socket, int events);

  Loop* loop_;
  boost::asio::steady_timer timer_;
  // Made for the first request, so that a node that makes none does not set up libcurl.
  CURLM* multi_ = nullptr;
  std::map<curl_socket_t, std::shared_ptr<Watch>> watches_;
  std::map<CURL*, CurlResponse*> running_;
};

class CurlResponse final : public net::HttpResponse {
 public:
  CurlResponse(CurlClient& client, Loop& loop, std::function<void()> wake)
      : client_(&client),
        loop_(&loop),
        wake_(std::make_shared<std::function<void()>>(std::move(wake))) {}
  CurlResponse(const CurlResponse&) = delete;
  CurlResponse& operator=(const CurlResponse&) = delete;

  ~CurlResponse() override {
    if (!end_) client_->remove(handle_);
    curl_easy_cleanup(handle_);
    curl_slist_free_all(headers_);
  }

  [[nodiscard]] CURL* handle() const { return handle_; }
  [[nodiscard]] const std::optional<net::HttpHead>& head() const override { return head_; }

  std::optional<Result<void>> read(Bytes& body) override {
    body.clear();
    body.swap(unread_);
    if (end_) return end_;
    if (std::exchange(is_paused_, false)) {
      if (const CURLcode code = curl_easy_pause(handle_, CURLPAUSE_CONT); code != CURLE_OK)
        finish(code);
    }
    return std::nullopt;
  }

  CURLcode configure(const net::HttpRequest& request) {
    const Result<net::Url> url = net::Url::parse(request.url);
    if (!url) return CURLE_URL_MALFORMAT;
    CURLcode result = CURLE_OK;
    const auto set = [&](CURLoption option, auto value) {
      if (result == CURLE_OK) result = curl_easy_setopt(handle_, option, value);
    };
    for (const std::string& header : request.headers)
      headers_ = curl_slist_append(headers_, header.c_str());
    if (!request.token.empty()) {
      // After a redirect, libcurl sends this header only to the same scheme, host and port.
      headers_ = curl_slist_append(headers_, ("Authorization: Bearer " + request.token).c_str());
      may_use_proxy_ = url->is_https;
      if (!may_use_proxy_) set(CURLOPT_PROXY, "");
    }
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_HTTPHEADER, headers_);
    set(CURLOPT_USERAGENT, "dagferry/" DAGFERRY_VERSION);
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    // Under HTTP/2, libcurl would buffer a whole window of 32 MiB for each paused response.
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, http_redirects_max);
    set(CURLOPT_CONNECTTIMEOUT, http_connect_seconds_max);
    set(CURLOPT_NOSIGNAL, 1L);
    // Otherwise cancelling a request would block the loop until its DNS look-up has ended.
    set(CURLOPT_QUICK_EXIT, 1L);
    set(CURLOPT_BUFFERSIZE, curl_buffer_bytes);
    set(CURLOPT_ERRORBUFFER, error_text_.data());
    set(CURLOPT_WRITEFUNCTION, &on_body);
    set(CURLOPT_WRITEDATA, this);
    public_only_ = request.public_only;
    set(CURLOPT_OPENSOCKETFUNCTION, &on_open_socket);
    set(CURLOPT_OPENSOCKETDATA, this);
    set(CURLOPT_PREREQFUNCTION, &on_connected);
    set(CURLOPT_PREREQDATA, this);
    if (const std::string ca_file = ca_file_of(request); !ca_file.empty()) {
      set(CURLOPT_CAINFO, ca_file.c_str());
      set(CURLOPT_PROXY_CAINFO, ca_file.c_str());
      // libcurl would otherwise trust the system's folder of certificates as well.
      set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
      set(CURLOPT_PROXY_CAPATH, static_cast<const char*>(nullptr));
    }
    return result;
  }

  // The client is not used afterwards.
  void finish(CURLcode code) {
    // A failure may leave no head, or that of a redirect that it was following.
    if (net::HttpHead last = last_head(); code == CURLE_OK || last.status == 200)
      head_ = std::move(last);
    end_.emplace();
    if (code != CURLE_OK) end_ = std::unexpected(curl_error(code, error_text_.data()));
    if (refused_ && (code == CURLE_COULDNT_CONNECT || code == CURLE_ABORTED_BY_CALLBACK))
      end_ = fail(ErrorCode::protocol, "it leads to {}, which is not a public address", *refused_);
    client_->remove(handle_);
    post_wake();
  }

 private:
  static std::size_t on_body(char* data, std::size_t /*one*/, std::size_t size, void* self) {
    CurlResponse& response = *static_cast<CurlResponse*>(self);
    response.is_paused_ = response.unread_.size() >= unread_bytes_max;
    if (response.is_paused_) return CURL_WRITEFUNC_PAUSE;
    if (!response.head_) response.head_ = response.last_head();
    if (response.unread_.empty()) response.post_wake();
    append(response.unread_, as_bytes({data, size}));
    return size;
  }

  static curl_socket_t on_open_socket(void* self, curlsocktype /*purpose*/, curl_sockaddr* to) {
    CurlResponse& response = *static_cast<CurlResponse*>(self);
    std::array<char, NI_MAXHOST> ip{};
    std::array<char, NI_MAXSERV> port{};
    if (response.public_only_) {
      if (::getnameinfo(&to->addr, to->addrlen, ip.data(), ip.size(), port.data(), port.size(),
                        NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return CURL_SOCKET_BAD;
      response.refused_ = response.private_host(ip.data(), parse_number<int>(port.data()));
      if (response.refused_) return CURL_SOCKET_BAD;
    }
    return ::socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
  }

  // Before each request, also on a connection that an earlier one has left open.
  // NOLINTNEXTLINE(readability-non-const-parameter): the type is libcurl's.
  static int on_connected(void* self, char* ip, char* /*local_ip*/, int port, int /*local_port*/) {
    CurlResponse& response = *static_cast<CurlResponse*>(self);
    const std::optional<std::string> host = response.private_host(ip, port);
    response.refused_ = response.public_only_ ? host : std::nullopt;
    if (response.refused_) return CURL_PREREQFUNC_ABORT;
    response.public_only_ = !host;
    return CURL_PREREQFUNC_OK;
  }

  // Where a connection leads, unless that is public. A proxy resolves the name itself, so there the
  // URL's host is all that can be judged.
  [[nodiscard]] std::optional<std::string> private_host(const std::string& ip,
                                                        std::optional<int> port) const {
    const char* current = nullptr;
    curl_easy_getinfo(handle_, CURLINFO_EFFECTIVE_URL, &current);
    const Result<net::Url> url = net::Url::parse(current != nullptr ? current : "");
    if (may_use_proxy_ && url && port && port == proxy_port(*url))
      return url->may_be_public ? std::nullopt : std::optional(url->printable);
    const auto address = net::Multiaddr::parse((ip.contains(':') ? "/ip6/" : "/ip4/") + ip);
    return address && net::may_be_public(*address) ? std::nullopt : std::optional(ip);
  }

  [[nodiscard]] net::HttpHead last_head() const {
    long status = 0;
    const char* type = nullptr;
    curl_off_t seconds = 0;
    curl_easy_getinfo(handle_, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(handle_, CURLINFO_CONTENT_TYPE, &type);
    curl_easy_getinfo(handle_, CURLINFO_RETRY_AFTER, &seconds);
    return {static_cast<int>(status), lower_case(type != nullptr ? type : ""),
            std::chrono::seconds(std::clamp<curl_off_t>(seconds, 0, retry_seconds_max))};
  }

  // In a task of its own, because libcurl must not be called from its callbacks.
  void post_wake() {
    loop_->post([weak = std::weak_ptr(wake_)](Instant) {
      if (const auto wake = weak.lock()) (*wake)();
    });
  }

  CurlClient* client_;
  Loop* loop_;
  std::shared_ptr<std::function<void()>> wake_;
  CURL* handle_ = curl_easy_init();
  curl_slist* headers_ = nullptr;
  std::array<char, CURL_ERROR_SIZE> error_text_{};
  std::optional<net::HttpHead> head_;
  Bytes unread_;
  bool is_paused_ = false;
  bool public_only_ = false;
  bool may_use_proxy_ = true;
  std::optional<std::string> refused_;
  std::optional<Result<void>> end_;
};

// NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory throws here.
CurlClient::~CurlClient() {
  while (!running_.empty()) running_.begin()->second->finish(CURLE_ABORTED_BY_CALLBACK);
  if (multi_ != nullptr) curl_multi_cleanup(multi_);
  for (const auto& [socket, watch] : watches_) watch->descriptor.release();
}

void CurlClient::open() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (started == CURLE_OK) multi_ = curl_multi_init();
  curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, &on_socket);
  curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, &on_timer);
  curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, idle_connections_max);
}

std::unique_ptr<net::HttpResponse> CurlClient::get(const net::HttpRequest& request,
                                                   std::function<void()> wake) {
  if (multi_ == nullptr) open();
  auto response = std::make_unique<CurlResponse>(*this, *loop_, std::move(wake));
  if (const CURLcode code = response->configure(request); code != CURLE_OK) {
    response->finish(code);
  } else if (curl_multi_add_handle(multi_, response->handle()) != CURLM_OK) {
    response->finish(CURLE_FAILED_INIT);
  } else {
    running_.emplace(response->handle(), response.get());
  }
  return response;
}

void CurlClient::remove(CURL* handle) {
  if (running_.erase(handle) > 0) curl_multi_remove_handle(multi_, handle);
}

int CurlClient::on_socket(CURL* /*handle*/, curl_socket_t socket, int what, void* self,
                          void* /*data*/) {
  CurlClient& client = *static_cast<CurlClient*>(self);
  std::shared_ptr<Watch>& watch = client.watches_[socket];
  if (!watch) watch = std::make_shared<Watch>(client.loop_->context());
  if (what == CURL_POLL_REMOVE) {
    // The socket is libcurl's to close.
    watch->descriptor.release();
    watch->wanted = 0;
    client.watches_.erase(socket);
    return 0;
  }
  boost::system::error_code error;
  if (!watch->descriptor.is_open()) std::ignore = watch->descriptor.assign(socket, error);
  if (error) return -1;
  watch->wanted = what;
  client.await(watch);
  return 0;
}

int CurlClient::on_timer(CURLM* /*multi*/, long milliseconds, void* self) {
  CurlClient& client = *static_cast<CurlClient*>(self);
  client.timer_.expires_after(std::chrono::milliseconds(milliseconds));
  if (milliseconds < 0) return 0;
  client.timer_.async_wait([&client](boost::system::error_code cancelled) {
    if (!cancelled) client.act(CURL_SOCKET_TIMEOUT, 0);
  });
  return 0;
}

void CurlClient::await(const std::shared_ptr<Watch>& watch) {
  for (const int event : {CURL_POLL_IN, CURL_POLL_OUT}) {
    if ((watch->wanted & ~watch->awaited & event) == 0) continue;
    watch->awaited |= event;
    const bool is_read = event == CURL_POLL_IN;
    watch->descriptor.async_wait(is_read ? Descriptor::wait_read : Descriptor::wait_write,
                                 [=, this](boost::system::error_code) {
                                   watch->awaited &= ~event;
                                   if ((watch->wanted & event) == 0) return;
                                   act(watch->descriptor.native_handle(),
                                       is_read ? CURL_CSELECT_IN : CURL_CSELECT_OUT);
                                   await(watch);
                                 });
  }
}

void CurlClient::act(curl_socket_t socket, int events) {
  const ForkGuard guard;
  int count = 0;
  const CURLMcode code = curl_multi_socket_action(multi_, socket, events, &count);
  while (const CURLMsg* ended = curl_multi_info_read(multi_, &count)) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-union-access)
    running_.at(ended->easy_handle)->finish(ended->data.result);
  }
  // After an error of its own, libcurl runs none of its transfers any further.
  while (code != CURLM_OK && !running_.empty())
    running_.begin()->second->finish(CURLE_ABORTED_BY_CALLBACK);
}

}  // namespace

std::unique_ptr<net::HttpClient> make_http_client(Loop& loop) {
  return std::make_unique<CurlClient>(loop);
}

}  // namespace dagferry::runtime
