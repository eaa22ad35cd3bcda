// The admin API on TCP, where anyone may connect: also a web page in the operator's own browser.

#include "api/api.hpp"
#include "api/dashboard.hpp"
#include "api/routes.hpp"
#include "ipld/block.hpp"
#include "runtime/http_server.hpp"

namespace dagferry {
namespace {

// A tunnel or a proxy may change the port, and only the name matters to a rebinding attack.
std::string name_in_host(const std::string& host) {
  const auto address = HostPort::parse(host);
  return (address ? address : HostPort::parse(host + ":0")).value_or(HostPort()).host;
}

// By their hashes, so that the time which it takes says nothing of the token.
bool has_token(const api::Request& request, const std::string& token) {
  const std::string given = request.bearer_token();
  return !given.empty() && ipld::sha256(as_bytes(given)) == ipld::sha256(as_bytes(token));
}

}  // namespace

// Checks each request's Host, Origin and token.
class detail::AdminGuard {
 public:
  AdminGuard(Node& node, std::string host, AdminAccess access)
      : routes_(api::admin_routes(node)), host_(std::move(host)), access_(std::move(access)) {}

  AdminAccess access() {
    const std::scoped_lock lock(mutex_);
    return access_;
  }
  void set_access(AdminAccess access) {
    const std::scoped_lock lock(mutex_);
    access_ = std::move(access);
  }

  api::Response answer(const api::Request& request) {
    const auto [token, hosts] = access();
    const std::string host = lower_case(request.header("host"));
    const std::string name = name_in_host(host);
    const auto is_named = [&name](const std::string& one) { return lower_case(one) == name; };
    const std::array<std::string, 5> own{"localhost", "127.0.0.1", "::1", host_,
                                         request.local_host};
    if (name.empty() ||
        (std::ranges::none_of(own, is_named) && std::ranges::none_of(hosts, is_named))) {
      return api::error_response(
          403, "forbidden",
          fmt::format("the Host {} is not this node's; --admin-host allows a name", quote(host)));
    }
    const std::string origin = lower_case(request.header("origin"));
    if (request.headers.contains("origin") && origin != "http://" + host &&
        origin != "https://" + host)
      return api::error_response(403, "forbidden",
                                 fmt::format("the Origin {} is another site", quote(origin)));
    if (request.path == "/healthz" || has_token(request, token)) return routes_(request);

    // A browser cannot send a token before it has a page. The page holds no data, and asks for one.
    api::Response refusal =
        request.path == "/" && request.header("accept").contains("text/html")
            ? api::dashboard_page()
            : api::error_response(401, "unauthorized",
                                  "send the admin token as 'Authorization: Bearer TOKEN'");
    refusal.status = 401;
    refusal.headers.emplace_back("WWW-Authenticate", "Bearer realm=\"dagferry\"");
    return refusal;
  }

 private:
  api::Handler routes_;
  std::string host_;
  std::mutex mutex_;
  AdminAccess access_;
};

Result<AdminServer> AdminServer::open(Node& node, const HttpOptions& options, AdminAccess access) {
  if (access.token.empty())
    return fail(ErrorCode::invalid_argument, "the admin port needs a token");
  const auto guard =
      std::make_shared<detail::AdminGuard>(node, options.address.host, std::move(access));
  HttpServer server = TRY(runtime::listen_for_http(
      options,
      {"admin", true, std::bind_front(&detail::AdminGuard::answer, guard), api::failure_response}));
  return AdminServer(std::move(server), *guard);
}

AdminAccess AdminServer::access() const { return guard_->access(); }
void AdminServer::set_access(AdminAccess access) const { guard_->set_access(std::move(access)); }

Result<void> api::SocketApi::adopt(int socket) {
  const std::scoped_lock lock(mutex_);
  if (!loop_)
    loop_ =
        TRY(runtime::start_http_loop({.answer = admin_routes(*node_), .refuse = failure_response}));
  Descriptor copy(::fcntl(socket, F_DUPFD_CLOEXEC, 0));
  if (!copy) return fail_system("cannot serve HTTP", errno);
  runtime::adopt_socket(*loop_, std::move(copy));
  return {};
}

}  // namespace dagferry
