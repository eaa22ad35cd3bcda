#include "runtime/curl.hpp"

#include <dlfcn.h>

namespace dagferry::runtime {
namespace {

Result<Curl> load_curl() {
  void* library = ::dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
  bool has_all = library != nullptr;
  const auto find = [&]<typename Function>(Function& function, const char* name) {
    function = has_all ? reinterpret_cast<Function>(::dlsym(library, name)) : nullptr;
    has_all = function != nullptr;
  };
  Curl curl{};
  find(curl.global_init, "curl_global_init");
  find(curl.easy_init, "curl_easy_init");
  find(curl.easy_cleanup, "curl_easy_cleanup");
  find(curl.easy_setopt, "curl_easy_setopt");
  find(curl.easy_getinfo, "curl_easy_getinfo");
  find(curl.easy_pause, "curl_easy_pause");
  find(curl.easy_strerror, "curl_easy_strerror");
  find(curl.multi_init, "curl_multi_init");
  find(curl.multi_cleanup, "curl_multi_cleanup");
  find(curl.multi_add_handle, "curl_multi_add_handle");
  find(curl.multi_remove_handle, "curl_multi_remove_handle");
  find(curl.multi_perform, "curl_multi_perform");
  find(curl.multi_poll, "curl_multi_poll");
  find(curl.multi_wakeup, "curl_multi_wakeup");
  find(curl.multi_info_read, "curl_multi_info_read");
  find(curl.slist_append, "curl_slist_append");
  find(curl.slist_free_all, "curl_slist_free_all");
  if (has_all && curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK) return curl;
  return fail(ErrorCode::unsupported,
              "a gateway needs libcurl.so.4, which cannot be loaded; install libcurl4");
}

}  // namespace

Result<const Curl*> Curl::get() {
  static const Result<Curl> loaded = load_curl();
  if (!loaded) return std::unexpected(loaded.error());
  return &*loaded;
}

}  // namespace dagferry::runtime
