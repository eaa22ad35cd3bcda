#include "api/server.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>

#include "api/conversation.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"

namespace dagferry::api {
namespace {

// When descriptors run out, a waiting connection would wake us without end.
constexpr std::chrono::milliseconds accept_retry_delay{100};

// `get_name` chooses the end.
Endpoint end_of(int socket, decltype(&::getsockname) get_name) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (get_name(socket, address, &size) != 0 ||
      ::getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return {};
  }
  std::string_view text = host.data();
  // An IPv4 client of an IPv6 socket.
  if (text.starts_with("::ffff:")) text.remove_prefix(text.rfind(':') + 1);
  return {std::string(text), parse_number<std::uint16_t>(port.data()).value_or(0)};
}

std::string client_at(int socket) {
  std::string host = end_of(socket, ::getpeername).host;
  in6_addr address{};
  if (::inet_pton(AF_INET6, host.substr(0, host.find('%')).c_str(), &address) != 1) return host;
  std::memset(reinterpret_cast<char*>(&address) + sizeof address / 2, 0, sizeof address / 2);
  std::array<char, INET6_ADDRSTRLEN> text{};
  return fmt::format("{}/64", ::inet_ntop(AF_INET6, &address, text.data(), text.size()));
}

}  // namespace

Result<Endpoint> Endpoint::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool in_brackets = host.starts_with('[') && host.ends_with(']');
  if (in_brackets) host = host.substr(1, host.size() - 2);
  const auto port = colon == std::string_view::npos
                        ? std::nullopt
                        : parse_number<std::uint16_t>(text.substr(colon + 1));
  if (!port || host.empty() ||
      host.find_first_of(in_brackets ? "/ " : "/ :") != std::string_view::npos) {
    return fail(ErrorCode::invalid_argument,
                "{} is not HOST:PORT; write it like 127.0.0.1:5080 or [::1]:5080", quote(text));
  }
  return Endpoint{lower_case(host), *port};
}

std::string Endpoint::to_string() const {
  return host.contains(':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

std::string Endpoint::url() const {
  Endpoint reachable = *this;
  if (host == "0.0.0.0") reachable.host = "127.0.0.1";
  if (host == "::") reachable.host = "::1";
  return "http://" + reachable.to_string();
}

Result<std::unique_ptr<Server>> Server::listen(const Endpoint& endpoint, Handler handler) {
  const std::string action = "cannot listen on " + escape(endpoint.to_string());
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int status =
      ::getaddrinfo(endpoint.host.c_str(), std::to_string(endpoint.port).c_str(), &hints, &first);
  if (status != 0)
    return fail(ErrorCode::invalid_argument, "{}: {}", action, ::gai_strerror(status));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(first, ::freeaddrinfo);
  // Every client tries a name's IPv4 address, and not every one its IPv6 address.
  const addrinfo* chosen = first;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = first;

  Descriptor listener(::socket(chosen->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (!listener || ::setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      ::bind(listener.get(), chosen->ai_addr, chosen->ai_addrlen) != 0 ||
      ::listen(listener.get(), SOMAXCONN) != 0) {
    return fail_system(action, errno);
  }
  Endpoint bound{endpoint.host, end_of(listener.get(), ::getsockname).port};
  return std::make_unique<Server>(std::move(listener), std::move(bound), std::move(handler));
}

Server::Server(Descriptor listener, Endpoint bound, Handler handler)
    : listener_(std::move(listener)),
      bound_(std::move(bound)),
      handler_(std::move(handler)),
      acceptor_([this](const std::stop_token& stop) { accept_until(stop); }) {}

Server::~Server() {
  acceptor_ = {};
  for (Client& client : clients_) client.thread.request_stop();
}

void Server::accept_until(const std::stop_token& stop) {
  const std::stop_callback on_stop(stop, [this] { ::shutdown(listener_.get(), SHUT_RDWR); });
  while (true) {
    Descriptor accepted(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (stop.stop_requested()) return;
    clients_.remove_if([](const Client& client) { return client.ended.load(); });
    if (!accepted) std::this_thread::sleep_for(accept_retry_delay);
    if (!accepted || !make_room()) continue;
    Client& client = clients_.emplace_back();
    try {
      // The thread owns the socket, because an ended client stays listed until the next one comes.
      client.thread = std::jthread(
          [this, &client, socket = std::move(accepted)](const std::stop_token& ending) {
            attend(client, socket.get(), ending);
          });
    } catch (const std::system_error&) {
      // No thread is to be had, so this client has to try again.
      clients_.pop_back();
    }
  }
}

bool Server::make_room() {
  if (clients_.size() < connections_max) return true;
  const auto waiting =
      std::ranges::find_if(clients_, [](const Client& client) { return !client.is_answering; });
  if (waiting == clients_.end()) return false;
  clients_.erase(waiting);
  return true;
}

void Server::attend(Client& client, int socket, const std::stop_token& stop) const {
  const int on = 1;
  ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const auto handle = [this, local_host = end_of(socket, ::getsockname).host,
                       remote = client_at(socket)](Request request) {
    request.client = remote;
    request.local_host = local_host;
    return handler_(request);
  };
  converse(socket, handle, stop, client.is_answering);
  client.ended = true;
}

}  // namespace dagferry::api
