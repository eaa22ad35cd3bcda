// The routes under /grants.

#include "api/grant_views.hpp"
#include "api/routes.hpp"
#include "api/values.hpp"
#include "base/text.hpp"

namespace dagferry::api {
namespace {

Result<GrantRequest> parse_grant_request(const std::string& text) {
  const Json body = Json::parse(text, nullptr, false);
  if (!body.is_object()) return fail(ErrorCode::invalid_argument, "the body must be a JSON object");
  GrantRequest request;
  for (const auto& field : body.items()) {
    const std::string& name = field.key();
    if (!field.value().is_string())
      return fail(ErrorCode::invalid_argument, "the field {} must be a string", quote(name));
    const auto& value = field.value().get_ref<const std::string&>();
    if (value.empty())
      return fail(ErrorCode::invalid_argument, "the field {} is empty", quote(name));
    if (name == "root") {
      request.root = TRY(Cid::parse(value));
    } else if (name == "name") {
      request.name = value;
    } else if (name == "label") {
      request.label = value;
    } else if (name == "peer") {
      request.peer = value;
    } else if (name == "expires_in") {
      request.expires_in = TRY(parse_duration(value));
    } else {
      return fail(ErrorCode::invalid_argument, "a grant has no field {}{}", quote(name),
                  suggest(name, {"root", "name", "label", "peer", "expires_in"}));
    }
  }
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
  const Watch watch{.on_notice = [&warnings](std::string_view text) { warnings.push_back(text); }};
  Json answer = TRY(granted_as_json(TRY(Access(call.node).grant(request, watch))));
  answer["warnings"] = std::move(warnings);
  return json_response(answer, 201);
}

Result<Response> revoke_grant(const Call& call) {
  return json_response(grant_as_json(TRY(Access(call.node).revoke(call.id))));
}

}  // namespace dagferry::api
