#include "api/grant_views.hpp"

#include "base/result.hpp"

namespace dagferry::api {

Json grant_as_json(const GrantInfo& grant) {
  return {{"label", grant.label},
          {"root", grant.name.empty() ? Json(grant.root.to_string()) : Json()},
          {"name", grant.name.empty() ? Json() : Json(grant.name)},
          {"peer", grant.peer.empty() ? Json() : Json(grant.peer)},
          {"created", format_time(grant.created)},
          {"expires", grant.expires ? Json(format_time(*grant.expires)) : Json()},
          {"expired", grant.is_expired}};
}

Result<Json> granted_as_json(const Granted& granted) {
  Json object = grant_as_json(granted.grant);
  object["ticket"] = TRY(granted.ticket.encode());
  object["token"] = granted.ticket.secret.empty() ? Json() : Json(granted.ticket.secret);
  object["served"] = granted.is_served;
  return object;
}

}  // namespace dagferry::api
