#include "support/stream.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "dagferry/text.hpp"

namespace dagferry::app {

void Descriptor::Close::operator()(const int* number) const {
  ::close(*std::unique_ptr<const int>(number));
}

Result<Descriptor> Descriptor::open(const std::filesystem::path& path, int flags) {
  Descriptor opened(::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0600));
  if (opened) return opened;
  const int cause = errno;
  return fail_system("cannot open " + quote(path.native()), cause);
}

std::string path_of_descriptor(int descriptor) {
  return fmt::format("/proc/self/fd/{}", descriptor);
}

Result<void> Stream::wait_for(short event) {
  constexpr std::chrono::milliseconds stop_check_interval{100};
  while (true) {
    const bool is_stopped = stop_.stop_requested();
    const auto wait = is_stopped ? std::min(patience_, stop_check_interval) : stop_check_interval;
    pollfd watched{descriptor_, event, 0};
    if (::poll(&watched, 1, static_cast<int>(wait.count())) > 0) return {};
    if (!is_stopped) continue;
    patience_ -= wait;
    if (patience_.count() == 0) return fail_interrupted();
  }
}

Result<std::string> Stream::read(std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t filled = 0; filled < bytes.size();) {
    if (stop_.stop_requested()) return fail_interrupted();
    TRY(wait_for(POLLIN));
    const ssize_t count = ::read(descriptor_, &bytes[filled], size - filled);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) continue;
    if (count < 0) return fail_system("cannot read " + name_, errno);
    if (count == 0) bytes.resize(filled);
    filled += static_cast<std::size_t>(count);
  }
  return bytes;
}

Result<void> Stream::write(std::string_view bytes) {
  while (!bytes.empty()) {
    TRY(wait_for(POLLOUT));
    if (const ssize_t count = write_some(bytes); count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno != EAGAIN && errno != EINTR) {
      return fail_system("cannot write to " + name_, errno);
    }
  }
  return {};
}

// O_NONBLOCK on the descriptor itself would reach every process that shares it, such as the shell.
ssize_t Stream::write_some(std::string_view bytes) {
  using std::filesystem::file_type;
  if (!type_) {
    const std::string path = path_of_descriptor(descriptor_);
    std::error_code unknown;
    type_ = std::filesystem::status(path, unknown).type();
    if (type_ == file_type::fifo)
      nonblocking_ = Descriptor::open(path, O_WRONLY).value_or(Descriptor());
  }
  if (type_ == file_type::socket)
    return ::send(descriptor_, bytes.data(), bytes.size(), MSG_DONTWAIT);
  return ::write(nonblocking_ ? nonblocking_.get() : descriptor_, bytes.data(), bytes.size());
}

}  // namespace dagferry::app
