// The JSON of grants, which the admin API and the command line both give.
#pragma once

#include "api/views.hpp"
#include "dagferry/access.hpp"

namespace dagferry::api {

// It has no secret.
Json grant_as_json(const GrantInfo& grant);
Result<Json> granted_as_json(const Granted& granted);

}  // namespace dagferry::api
