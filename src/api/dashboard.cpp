#include "api/dashboard.hpp"

#include "ipld/block.hpp"
#include "ipld/multibase.hpp"

namespace dagferry::api {
namespace {

// Returns the hash by which the page's policy allows the content.
std::string fill_element(std::string& page, std::string_view tag, std::string_view content) {
  const std::size_t at = page.find(fmt::format("</{}>", tag));
  ensure(at != std::string::npos, "the page has a place for its styles and its scripts");
  page.insert(at, content);
  return fmt::format("'sha256-{}'", multibase::encode_bare('M', ipld::sha256(as_bytes(content))));
}

}  // namespace

net::http::Response dashboard_page() {
  net::http::Response response{.type = "text/html; charset=utf-8",
                               .body = std::string(assets::page)};
  const std::string scripts = fill_element(response.body, "script", assets::scripts);
  const std::string styles = fill_element(response.body, "style", assets::styles);
  response.headers = {
      {"Content-Security-Policy",
       fmt::format("default-src 'none'; script-src {}; style-src {}; connect-src 'self'; img-src "
                   "data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                   "require-trusted-types-for 'script'",
                   scripts, styles)},
      {"Referrer-Policy", "no-referrer"},
      {"Cache-Control", "no-store"}};
  return response;
}

}  // namespace dagferry::api
