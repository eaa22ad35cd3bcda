// The gateway and the admin port, as an application runs them.
#include "dagferry/http.hpp"

#include <arpa/inet.h>
#include <unistd.h>

#include "base/os/file.hpp"
#include "support/check.hpp"

namespace dagferry::test {
namespace {

class HttpPorts : public testing::Test {
 protected:
  // The whole response, with its status line.
  static std::string get(const HttpServer& server, const std::string& path,
                         const std::string& token = "") {
    const Descriptor client(::socket(AF_INET, SOCK_STREAM, 0));
    const sockaddr_in address{AF_INET, htons(server.address().port), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(::connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
              0);
    const std::string request = fmt::format(
        "GET {} HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\r\n", path, token);
    EXPECT_EQ(::write(client.get(), request.data(), request.size()), std::ssize(request));
    std::string response;
    std::array<char, 4096> buffer{};
    for (ssize_t size = 0; (size = ::read(client.get(), buffer.data(), buffer.size())) > 0;)
      response.append(buffer.data(), static_cast<std::size_t>(size));
    return response;
  }

  static auto has_status(int status) {
    return testing::StartsWith(fmt::format("HTTP/1.1 {} ", status));
  }

  Serving serve(std::vector<std::string> tokens = {}) {
    write_file(folder / "file", "its content");
    return must(node.serve({.sources = {{.path = folder / "file"}},
                            .listen = {"/ip4/127.0.0.1/tcp/0"},
                            .tokens = std::move(tokens)}));
  }

  const HttpOptions loopback{.address = {"127.0.0.1", 0}};
  TempFolder folder;
  Node node = must(Node::open(folder / "repo"));
};

TEST_F(HttpPorts, AGatewayServesFromItsStartAndKeepsTheRulesInForce) {
  const std::string token = "0123456789abcdef0123";
  const GatewayServer gateway = must(GatewayServer::open(node, loopback));
  EXPECT_THAT(get(gateway, "/ipfs/bafkqaaa?format=raw"), has_status(503));
  std::string path;
  {
    const Serving serving = serve({token});
    path = "/ipfs/" + serving.roots().front().cid.to_string() + "?format=raw";
    must(gateway.start(serving));
    EXPECT_THAT(error_of(gateway.start(serving)), is_error(ErrorCode::busy, "started already"));
  }
  EXPECT_THAT(get(gateway, path), has_status(401));
  EXPECT_THAT(get(gateway, path, token), testing::EndsWith("\r\n\r\nits content"));
}

TEST_F(HttpPorts, AnAdminPortDescribesTheNodeToItsCurrentToken) {
  const AdminServer admin = must(AdminServer::open(node, loopback, {.token = "first"}));
  const Serving serving = serve();
  EXPECT_THAT(get(admin, "/api/v1/node", "first"), testing::HasSubstr(serving.addresses().front()));
  admin.set_access({.token = "second"});
  EXPECT_THAT(get(admin, "/metrics", "first"), has_status(401));
  EXPECT_THAT(get(admin, "/metrics", "second"), has_status(200));
}

TEST_F(HttpPorts, AnAdminPortNeedsATokenThatIsSafe) {
  EXPECT_THAT(error_of(AdminServer::open(node, loopback, {})),
              is_error(ErrorCode::invalid_argument, "needs a token"));
  EXPECT_THAT(error_of(AdminServer::open(node, {.address = {"0.0.0.0", 0}}, {.token = "secret"})),
              is_error(ErrorCode::invalid_argument, "unencrypted"));
}

TEST_F(HttpPorts, APortIsFreeOnceItsServerIsDestroyed) {
  const HttpOptions same{.address = must(GatewayServer::open(node, loopback)).address()};
  const GatewayServer gateway = must(GatewayServer::open(node, same));
  EXPECT_THAT(error_of(GatewayServer::open(node, same)).message,
              testing::HasSubstr("already in use"));
}

}  // namespace
}  // namespace dagferry::test
