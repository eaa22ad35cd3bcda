// A node's HTTP ports: the trustless gateway, and the admin API with its metrics and dashboard.
#pragma once

#include <set>

#include "dagferry/node.hpp"

namespace dagferry {

struct HostPort {
  // A name or an IP address, without brackets.
  std::string host;
  std::uint16_t port = 0;

  // "127.0.0.1:5001", "[::1]:5001", "localhost:0"
  static Result<HostPort> parse(std::string_view text);
  [[nodiscard]] std::string to_string() const;
  bool operator==(const HostPort&) const = default;
};

// Both are PEM text. The chain starts with the server's own certificate.
struct Certificate {
  std::string chain;
  std::string private_key;

  bool operator==(const Certificate&) const = default;
};

// A port takes tokens only if it has a certificate, is on loopback, or is behind a proxy.
struct HttpOptions {
  HostPort address;
  // With one, the port speaks HTTPS alone.
  std::optional<Certificate> certificate;
  // Clients reach the port only through a proxy that encrypts their traffic.
  bool behind_proxy = false;
};

namespace detail {
class AdminGuard;
class Gateway;
class HttpLoop;
}  // namespace detail

// A port with a fixed number of threads. It closes when its last copy is destroyed, and must not
// outlive its Node. Safe to use from several threads.
class HttpServer {
 public:
  explicit HttpServer(std::shared_ptr<detail::HttpLoop> loop) : loop_(std::move(loop)) {}

  // With the real port.
  [[nodiscard]] const HostPort& address() const;
  // For a client on this machine.
  [[nodiscard]] const std::string& url() const;
  // Fails with `invalid_argument` if tokens would cross a network unencrypted.
  [[nodiscard]] Result<void> check_tokens_are_safe() const;
  // For new connections to a port that was opened with one. After an error the old one holds.
  [[nodiscard]] Result<void> set_certificate(const Certificate& certificate) const;

 private:
  std::shared_ptr<detail::HttpLoop> loop_;
};

// Serves what peers may fetch, under the same tokens, rates and limits.
class GatewayServer : public HttpServer {
 public:
  // It answers 503 until start(), so it can be opened before Node::serve() hashes.
  static Result<GatewayServer> open(Node& node, const HttpOptions& options);
  // Keeps `serving`, and so its access rules, in force until the port closes. Fails if they ask for
  // a token that would not be safe, and with `busy` if it has been started.
  [[nodiscard]] Result<void> start(const Serving& serving) const;

 private:
  GatewayServer(HttpServer server, detail::Gateway& gateway)
      : HttpServer(std::move(server)), gateway_(&gateway) {}

  detail::Gateway* gateway_;
};

struct AdminAccess {
  // Its holder can start transfers, and so write files as this process's user.
  std::string token;
  // Names by which the port is reached, beside localhost and its own address.
  std::set<std::string> hosts;

  bool operator==(const AdminAccess&) const = default;
};

// Serves the API of docs/openapi.yaml.
class AdminServer : public HttpServer {
 public:
  // Fails if the token would not be safe.
  static Result<AdminServer> open(Node& node, const HttpOptions& options, AdminAccess access);
  [[nodiscard]] AdminAccess access() const;
  void set_access(AdminAccess access) const;

 private:
  AdminServer(HttpServer server, detail::AdminGuard& guard)
      : HttpServer(std::move(server)), guard_(&guard) {}

  detail::AdminGuard* guard_;
};

}  // namespace dagferry
