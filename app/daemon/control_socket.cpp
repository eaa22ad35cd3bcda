#include "daemon/control_socket.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

namespace dagferry::app {
namespace {

constexpr std::string_view socket_name = "control.sock";
constexpr char client_mark = 0;
// The most that Linux passes at once.
constexpr std::size_t descriptors_max = 253;
constexpr std::size_t message_bytes_max = 4 << 20;
constexpr timeval send_timeout{10, 0};

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(descriptors_max * sizeof(int))> bytes{};
};

std::unexpected<Error> fail_on_socket() {
  return fail_system("cannot use the repo's control socket", errno);
}

// A socket's path may have 108 bytes, so it is reached through a descriptor of its folder.
Result<Descriptor> open_socket(const std::string& repo,
                               int (*attach)(int, const sockaddr*, socklen_t)) {
  const Descriptor folder = TRY(Descriptor::open(repo, O_PATH | O_DIRECTORY));
  sockaddr_un address{.sun_family = AF_UNIX};
  std::ranges::copy(fmt::format("{}/{}", path_of_descriptor(folder.get()), socket_name),
                    std::begin(address.sun_path));
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!socket ||
      ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &send_timeout, sizeof send_timeout) !=
          0 ||
      attach(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    if (errno == ECONNREFUSED) errno = ENOENT;
    return fail_on_socket();
  }
  return socket;
}

}  // namespace

Result<Descriptor> ControlSocket::listen(const std::string& repo) {
  unlink(repo);
  Descriptor socket = TRY(open_socket(repo, ::bind));
  if (::chmod(fmt::format("{}/{}", repo, socket_name).c_str(), 0600) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    return fail_on_socket();
  }
  return socket;
}

void ControlSocket::unlink(const std::string& repo) {
  ::unlink(fmt::format("{}/{}", repo, socket_name).c_str());
}

Result<std::optional<ControlSocket>> ControlSocket::connect(const std::string& repo) {
  auto socket = open_socket(repo, ::connect);
  if (!socket && socket.error().code == ErrorCode::not_found) return std::nullopt;
  ControlSocket connected(TRY(std::move(socket)), true);
  // If the owner has just left, the next message fails too.
  ::send(connected.descriptor(), &client_mark, 1, MSG_NOSIGNAL);
  return connected;
}

bool ControlSocket::accept_command_client(std::chrono::milliseconds wait) {
  pollfd watched{socket_.get(), POLLIN, 0};
  char first = ' ';
  return ::poll(&watched, 1, static_cast<int>(wait.count())) > 0 &&
         ::recv(socket_.get(), &first, 1, MSG_PEEK | MSG_DONTWAIT) == 1 && first == client_mark &&
         ::recv(socket_.get(), &first, 1, MSG_DONTWAIT) == 1;
}

Result<int> ControlSocket::peer_process() const {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
    return fail_on_socket();
  if (peer.uid == ::geteuid()) return peer.pid;
  return fail(ErrorCode::repo_in_use,
              "the repo is in use by process {} of user {}; run the command as that user, or "
              "choose another --repo",
              peer.pid, peer.uid);
}

Result<void> ControlSocket::send(const Json& message, std::span<const int> descriptors) {
  if (descriptors.size() > descriptors_max)
    return fail(ErrorCode::limit, "the command names too many streams");
  const std::vector<std::uint8_t> body = Json::to_cbor(message);
  std::string frame;
  protozero::add_varint_to_buffer(&frame, body.size());
  frame.append(body.begin(), body.end());
  ControlBuffer control;
  for (std::span<char> rest = frame; !rest.empty(); descriptors = {}) {
    iovec data{rest.data(), rest.size()};
    msghdr header{.msg_iov = &data, .msg_iovlen = 1};
    if (!descriptors.empty()) {
      const cmsghdr rights{CMSG_LEN(descriptors.size_bytes()), SOL_SOCKET, SCM_RIGHTS};
      std::memcpy(control.bytes.data(), &rights, sizeof rights);
      std::memcpy(&control.bytes[CMSG_LEN(0)], descriptors.data(), descriptors.size_bytes());
      header.msg_control = control.bytes.data();
      header.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    }
    const ssize_t sent =
        ::sendmsg(socket_.get(), &header, MSG_NOSIGNAL | (may_wait_ ? 0 : MSG_DONTWAIT));
    if (sent < 0) return fail_on_socket();
    rest = rest.subspan(static_cast<std::size_t>(sent));
  }
  return {};
}

Result<std::optional<Json>> ControlSocket::receive(std::chrono::milliseconds wait) {
  while (true) {
    if (auto message = TRY(take_message())) return message;
    pollfd watched{socket_.get(), POLLIN, 0};
    if (::poll(&watched, 1, static_cast<int>(wait.count())) <= 0) return std::nullopt;
    TRY(read_some());
  }
}

Result<std::optional<Json>> ControlSocket::take_message() {
  if (unread_.empty()) return std::nullopt;
  const char* body = unread_.data();
  const char* const end = body + unread_.size();
  std::uint64_t size = 0;
  try {
    size = protozero::decode_varint(&body, end);
  } catch (const protozero::end_of_buffer_exception&) {
    return std::nullopt;
  }
  if (size > message_bytes_max) return fail(ErrorCode::limit, "a control message is too long");
  if (std::cmp_greater(size, end - body)) return std::nullopt;
  Json message = Json::from_cbor(body, body + size, true, false);
  unread_.erase(0, static_cast<std::size_t>(body - unread_.data()) + size);
  if (!message.is_object()) return fail(ErrorCode::protocol, "a control message is not a CBOR map");
  return std::optional(std::move(message));
}

Result<void> ControlSocket::read_some() {
  std::string buffer(16 << 10, '\0');
  ControlBuffer control;
  iovec data{buffer.data(), buffer.size()};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.bytes.data(),
                .msg_controllen = control.bytes.size()};
  const ssize_t size = ::recvmsg(socket_.get(), &header, MSG_CMSG_CLOEXEC);
  if (size <= 0) return fail(ErrorCode::disconnected, "the other process has gone");
  const cmsghdr* rights = CMSG_FIRSTHDR(&header);
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    for (std::size_t at = CMSG_LEN(0); at < rights->cmsg_len; at += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, &control.bytes.at(at), sizeof number);
      received_.emplace_back(number);
    }
  }
  unread_.append(buffer, 0, static_cast<std::size_t>(size));
  return {};
}

void ControlSocket::close_sending() const { ::shutdown(socket_.get(), SHUT_WR); }

}  // namespace dagferry::app
