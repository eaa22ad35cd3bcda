#pragma once

#include <string_view>

#include "net/http_message.hpp"

namespace dagferry::api {

// One page that has its styles and scripts within it, and may load nothing else.
net::http::Response dashboard_page();

// The build makes these from web/ and docs/openapi.yaml.
namespace assets {
extern const std::string_view page;
extern const std::string_view styles;
extern const std::string_view scripts;
extern const std::string_view openapi;
}  // namespace assets

}  // namespace dagferry::api
