#include "s3/session.hpp"

#include <curl/curl.h>
#include <openssl/evp.h>

#include "base/backoff.hpp"
#include "base/text.hpp"
#include "s3/xml.hpp"

namespace dagferry::s3 {
namespace {

using namespace std::chrono_literals;

constexpr long connect_timeout_seconds = 10;
constexpr long silence_max_seconds = 20;
constexpr std::size_t body_bytes_max = 16 << 20;
constexpr std::size_t idle_handles_max = 32;
constexpr long buffer_bytes = 512 << 10;
// Files with short-lived keys are rewritten in place.
constexpr Duration profile_age_max = 5min;

Result<std::string> payload_hash_of(const File* file) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hasher(EVP_MD_CTX_new(),
                                                                  EVP_MD_CTX_free);
  EVP_DigestInit(hasher.get(), EVP_sha256());
  for (std::uint64_t offset = 0; file != nullptr;) {
    const SharedBytes piece = TRY(file->read_at(offset, buffer_bytes));
    if (piece.size() == 0) break;
    EVP_DigestUpdate(hasher.get(), piece.view().data(), piece.size());
    offset += piece.size();
  }
  std::array<std::uint8_t, 32> hash{};
  EVP_DigestFinal(hasher.get(), hash.data(), nullptr);
  return to_hex(hash);
}

// libcurl 7.88 signs the URL as it stands, so this is SigV4's canonical form.
std::string http_url_of(const Request& request, const Profile& profile) {
  const auto& [bucket, key] = request.url;
  std::string url = fmt::format("{}/{}", profile.endpoint, bucket);
  if (profile.endpoint.empty()) {
    // A certificate for *.s3 does not cover a name with dots.
    url = bucket.contains('.')
              ? fmt::format("https://s3.{}.amazonaws.com/{}", profile.region, bucket)
              : fmt::format("https://{}.s3.{}.amazonaws.com", bucket, profile.region);
  }
  url += "/" + percent_encode(key, "-_.~/");
  char separator = '?';
  for (const auto& [name, value] : request.query)
    url +=
        fmt::format("{}{}={}", std::exchange(separator, '&'), name, percent_encode(value, "-_.~"));
  return url;
}

// One request on its way, as libcurl's callbacks see it.
struct Exchange {
  static std::size_t on_header(char* data, std::size_t /*unit*/, std::size_t size, void* user) {
    Exchange& self = *static_cast<Exchange*>(user);
    const std::string_view line(data, size);
    curl_easy_getinfo(self.handle, CURLINFO_RESPONSE_CODE, &self.response.status);
    if (const std::size_t colon = line.find(':'); colon != std::string_view::npos)
      self.response.headers[lower_case(line.substr(0, colon))] = trim(line.substr(colon + 1));
    return size;
  }

  static std::size_t on_body(char* data, std::size_t /*unit*/, std::size_t size, void* user) {
    Exchange& self = *static_cast<Exchange*>(user);
    ByteView bytes = as_bytes({data, size});
    Response& response = self.response;
    if (self.request->room.empty() || !response.is_success()) {
      response.body += as_text(bytes);
      return response.body.size() <= body_bytes_max ? size : 0;
    }
    const MutableBytes room = self.request->room.subspan(response.filled);
    const ByteView fitting = take(bytes, room.size());
    copy_bytes(fitting, room);
    response.filled += fitting.size();
    self.is_cut_short = !bytes.empty();
    return fitting.size();
  }

  static std::size_t on_upload(char* data, std::size_t /*unit*/, std::size_t size, void* user) {
    Exchange& self = *static_cast<Exchange*>(user);
    const auto count =
        self.request->upload->read_at(self.sent, {reinterpret_cast<std::uint8_t*>(data), size});
    self.sent += count.value_or(0);
    return count.value_or(CURL_READFUNC_ABORT);
  }

  static int on_progress(void* user, curl_off_t /*a*/, curl_off_t /*b*/, curl_off_t /*c*/,
                         curl_off_t /*d*/) {
    return static_cast<Exchange*>(user)->request->stop.stop_requested() ? 1 : 0;
  }

  Result<void> set_up(const Profile& profile) {
    const auto set = [this](CURLoption option, auto value) {
      curl_easy_setopt(handle, option, value);
    };
    set(CURLOPT_URL, http_url_of(*request, profile).c_str());
    set(CURLOPT_PATH_AS_IS, 1L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    set(CURLOPT_CONNECTTIMEOUT, connect_timeout_seconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1024L);
    set(CURLOPT_LOW_SPEED_TIME, silence_max_seconds);
    set(CURLOPT_BUFFERSIZE, buffer_bytes);
    set(CURLOPT_HEADERFUNCTION, &on_header);
    set(CURLOPT_WRITEFUNCTION, &on_body);
    set(CURLOPT_READFUNCTION, &on_upload);
    set(CURLOPT_XFERINFOFUNCTION, &on_progress);
    for (const auto option :
         {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_READDATA, CURLOPT_XFERINFODATA})
      set(option, this);
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_NOBODY, std::string_view(request->method) == "HEAD" ? 1L : 0L);
    set(CURLOPT_CUSTOMREQUEST, request->method);
    if (!profile.ca_file.empty()) set(CURLOPT_CAINFO, profile.ca_file.c_str());
    if (request->upload != nullptr) {
      set(CURLOPT_UPLOAD, 1L);
      set(CURLOPT_UPLOAD_BUFFERSIZE, buffer_bytes);
      set(CURLOPT_INFILESIZE_LARGE, curl_off_t{TRY(request->upload->status()).st_size});
    }
    if (profile.key_id.empty()) return {};
    set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", profile.region).c_str());
    set(CURLOPT_USERNAME, profile.key_id.c_str());
    set(CURLOPT_PASSWORD, profile.secret_key.c_str());
    return {};
  }

  CURL* handle;
  const Request* request;
  Response response;
  std::uint64_t sent = 0;
  bool is_cut_short = false;
};

// 409 means that another write of the key is under way, which may yet fail.
bool is_temporary(const Response& response) {
  return (response.status >= 500 && response.status != 501) || response.status == 429 ||
         response.status == 408 || response.status == 409 ||
         response.body.contains("<Code>RequestTimeout<");
}

}  // namespace

Session::~Session() {
  for (CURL* handle : idle_handles_) curl_easy_cleanup(handle);
}

Result<Profile> Session::profile_for(const std::string& bucket) {
  const std::scoped_lock lock(mutex_);
  if (!profile_ || std::chrono::steady_clock::now() >= reload_at_) {
    Result<Profile> loaded = Profile::load();
    // Other codes would make the objects count as gone.
    if (!loaded && !profile_) return fail(ErrorCode::unavailable, "{}", loaded.error().message);
    reload_error_ = loaded ? "" : loaded.error().message;
    if (loaded) profile_ = *std::move(loaded);
    const auto lifetime = profile_->expires.value_or(Time::max()) -
                          std::chrono::floor<Time::duration>(std::chrono::system_clock::now());
    reload_at_ = std::chrono::steady_clock::now() +
                 std::clamp<Duration>(bounded(lifetime) / 2, 1s, profile_age_max);
  }
  Profile profile = *profile_;
  if (regions_.contains(bucket)) profile.region = regions_.at(bucket);
  return profile;
}

bool Session::learn_region(const std::string& bucket, const Profile& used, Response& response) {
  const std::string region = response.headers["x-amz-bucket-region"];
  const bool is_plain =
      region.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos;
  if (response.is_success() || region.empty() || region == used.region || !is_plain) return false;
  const std::scoped_lock lock(mutex_);
  regions_[bucket] = region;
  return true;
}

Result<Response> Session::send_once(const Request& request, const Profile& profile,
                                    const std::string& payload_hash) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  std::unique_ptr<CURL, void (*)(CURL*)> handle(nullptr, curl_easy_cleanup);
  if (const std::scoped_lock lock(mutex_); !idle_handles_.empty()) {
    handle.reset(idle_handles_.back());
    idle_handles_.pop_back();
  }
  if (!handle && started == CURLE_OK) handle.reset(curl_easy_init());
  if (!handle) return fail(ErrorCode::unavailable, "cannot start libcurl");

  std::vector<std::string> lines = request.headers;
  lines.push_back("x-amz-content-sha256: " + payload_hash);
  if (!profile.session_token.empty())
    lines.push_back("x-amz-security-token: " + profile.session_token);
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl_slist_free_all);
  for (const std::string& line : lines)
    headers.reset(curl_slist_append(headers.release(), line.c_str()));
  Exchange exchange{handle.get(), &request};
  TRY(exchange.set_up(profile));
  curl_easy_setopt(handle.get(), CURLOPT_HTTPHEADER, headers.get());
  const CURLcode code = curl_easy_perform(handle.get());
  curl_easy_reset(handle.get());
  if (const std::scoped_lock lock(mutex_); idle_handles_.size() < idle_handles_max)
    idle_handles_.push_back(handle.release());
  if (exchange.response.status != 0) has_answered_ = true;
  if (code == CURLE_OK || exchange.is_cut_short) return std::move(exchange.response);
  return fail(ErrorCode::unavailable, "cannot {} {} at {}: {}",
              request.upload != nullptr ? "write" : "reach", quote(request.url.to_string()),
              profile.endpoint.empty() ? "AWS" : escape(profile.endpoint),
              curl_easy_strerror(code));
}

Result<Response> Session::send(const Request& request) {
  const std::string payload_hash = TRY(payload_hash_of(request.upload));
  for (Backoff backoff;;) {
    const Profile profile = TRY(profile_for(request.url.bucket));
    Result<Response> response = send_once(request, profile, payload_hash);
    if (response && !is_temporary(*response) &&
        !learn_region(request.url.bucket, profile, *response))
      return response;
    if (backoff.wait(has_answered_ ? Backoff::patience : Backoff::first_patience, request.stop))
      continue;
    return response ? fail_with(request, *response) : std::unexpected(response.error());
  }
}

// The rest of an error's body may repeat the signed request, with its token.
std::unexpected<Error> Session::fail_with(const Request& request, const Response& response) {
  const std::string code = error_code_in(response.body);
  if (code == "NoSuchBucket")
    return fail(ErrorCode::unavailable, "the bucket {} does not exist", quote(request.url.bucket));
  std::string advice;
  if (response.status == 403 || response.status == 401) {
    advice = profile_for(request.url.bucket).value_or(Profile()).key_id.empty()
                 ? "; no credentials were found in the AWS_* variables or in ~/.aws"
                 : "; check the credentials and their rights";
  }
  // An expired token gets 400.
  if (const std::scoped_lock lock(mutex_); response.status / 100 == 4 && !reload_error_.empty())
    advice = "; the credentials could not be renewed: " + reload_error_;
  return fail(ErrorCode::unavailable, "S3 answered {} of {} with {}{}{}{}", request.method,
              quote(request.url.to_string()), response.status, code.empty() ? "" : " ",
              escape(code), advice);
}

}  // namespace dagferry::s3
