// The routes of the admin API, the metrics and the dashboard, as docs/openapi.yaml describes them.
#pragma once

#include "api/imports.hpp"
#include "api/permits.hpp"
#include "api/views.hpp"
#include "net/http_message.hpp"

namespace dagferry::api {

using net::http::Request;
using net::http::Response;
using Handler = std::function<Response(const Request&)>;

// They trust whoever asks, and must not outlive `node`.
Handler admin_routes(Node& node);

struct Call {
  Node& node;
  Permits& event_streams;
  Imports& imports;
  const Request& request;
  // What stands for "{...}" in the route.
  std::string id;
};

// The part of a list that a query's `offset` and `limit` choose.
struct Page {
  std::size_t offset = 0;
  std::size_t limit = 0;
};
Result<Page> page_of(const Request& request);

Result<Response> get_transfers(const Call& call);
Result<Response> get_transfer(const Call& call);
Result<Response> start_transfer(const Call& call);
Result<Response> change_transfer(const Call& call);
Result<Response> prune_transfers(const Call& call);
Result<Response> get_shares(const Call& call);
Result<Response> get_share(const Call& call);
Result<Response> get_entries(const Call& call);
Result<Response> remove_share(const Call& call);
Result<Response> get_imports(const Call& call);
Result<Response> start_import(const Call& call);
Result<Response> cancel_import(const Call& call);
Result<Response> get_grants(const Call& call);
Result<Response> add_grant(const Call& call);
Result<Response> revoke_grant(const Call& call);

Response json_response(const Json& body, int status = 200);
// Both give {"error": {"code": ..., "message": ...}}.
Response error_response(int status, std::string_view code, std::string_view message);
Response failure_response(int status, const Error& error);

}  // namespace dagferry::api
