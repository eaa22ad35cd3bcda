// The routes under /grants.

#include "api/body.hpp"
#include "api/grant_views.hpp"
#include "api/routes.hpp"
#include "api/values.hpp"
#include "base/text.hpp"

namespace dagferry::api {
namespace {

Result<GrantRequest> parse_grant_request(const std::string& text) {
  const Body body = TRY(Body::parse(text));
  const std::vector<std::string_view> fields{"root", "name", "label", "peer", "expires_in"};
  TRY(body.check_names(fields));
  // A peer that was left empty by mistake must not give a ticket for anyone.
  for (const std::string_view field : fields) {
    const std::string name(field);
    if (body.has(name.c_str()) && TRY(body.text(name.c_str())).empty())
      return fail(ErrorCode::invalid_argument, "the field {} is empty", quote(name));
  }
  GrantRequest request{.label = TRY(body.text("label"))};
  request.peer = TRY(body.text("peer"));
  request.name = TRY(body.text("name"));
  if (body.has("root")) request.root = TRY(Cid::parse(TRY(body.text("root"))));
  if (body.has("expires_in"))
    request.expires_in = TRY(parse_duration(TRY(body.text("expires_in"))));
  return request;
}

}  // namespace

Result<Response> get_grants(const Call& call) {
  Json grants = Json::array();
  for (const GrantInfo& grant : Access(call.node).list()) grants.push_back(grant_as_json(grant));
  return json_response({{"grants", grants}});
}

Result<Response> add_grant(const Call& call) {
  const GrantRequest request = TRY(parse_grant_request(call.request.body));
  Json warnings = Json::array();
  const Watch watch{.on_notice = [&warnings](std::string_view text) { warnings.push_back(text); },
                    .stop = call.request.stop};
  Json answer = TRY(granted_as_json(TRY(Access(call.node).grant(request, watch))));
  answer["warnings"] = std::move(warnings);
  return json_response(answer, 201);
}

Result<Response> revoke_grant(const Call& call) {
  return json_response(grant_as_json(TRY(Access(call.node).revoke(call.id))));
}

}  // namespace dagferry::api
