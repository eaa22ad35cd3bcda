#include "api/admin_port.hpp"

#include "api/dashboard.hpp"
#include "base/text.hpp"
#include "ipld/block.hpp"

namespace dagferry::api {
namespace {

// A tunnel or a proxy may change the port, and only the name matters to a rebinding attack.
std::string name_in_host(const std::string& host) {
  const auto endpoint = Endpoint::parse(host);
  return (endpoint ? endpoint : Endpoint::parse(host + ":0")).value_or(Endpoint()).host;
}

// By their hashes, so that the time which it takes says nothing of the token.
bool has_token(const Request& request, const std::string& token) {
  const std::string given = request.bearer_token();
  return !given.empty() && ipld::sha256(as_bytes(given)) == ipld::sha256(as_bytes(token));
}

}  // namespace

Result<std::shared_ptr<AdminPort>> AdminPort::open(const Endpoint& endpoint, Api& api,
                                                   Rules rules) {
  auto port = std::make_shared<AdminPort>(api, endpoint, std::move(rules));
  port->server_ = TRY(Server::listen(
      endpoint, [self = port.get()](const Request& request) { return self->handle(request); }));
  return port;
}

void AdminPort::set_rules(Rules rules) {
  const std::scoped_lock lock(mutex_);
  rules_ = std::move(rules);
}

AdminPort::Rules AdminPort::rules() {
  const std::scoped_lock lock(mutex_);
  return rules_;
}

bool AdminPort::is_our_host(const Request& request, const Rules& rules) const {
  const std::string name = name_in_host(request.header("host"));
  return !name.empty() &&
         (name == "localhost" || name == "127.0.0.1" || name == "::1" || name == wanted_.host ||
          name == request.local_host || rules.hosts.contains(name));
}

Response AdminPort::handle(const Request& request) {
  const Rules rules = this->rules();
  if (!is_our_host(request, rules)) {
    return error_response(403, "forbidden",
                          fmt::format("the Host {} is not this node's; --admin-host allows a name",
                                      quote(request.header("host"))));
  }
  const std::string origin = lower_case(request.header("origin"));
  const std::string host = lower_case(request.header("host"));
  if (request.headers.contains("origin") && origin != "http://" + host &&
      origin != "https://" + host)
    return error_response(403, "forbidden",
                          fmt::format("the Origin {} is another site", quote(origin)));
  if (request.path == "/healthz" || has_token(request, rules.token)) return api_->handle(request);

  // A browser cannot send a token before it has a page. The page holds no data, and asks for one.
  Response refusal = request.path == "/" && request.header("accept").contains("text/html")
                         ? dashboard_page()
                         : error_response(401, "unauthorized",
                                          "send the admin token as 'Authorization: Bearer TOKEN'");
  refusal.status = 401;
  refusal.headers.emplace_back("WWW-Authenticate", "Bearer realm=\"dagferry\"");
  return refusal;
}

}  // namespace dagferry::api
