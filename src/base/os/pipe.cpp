#include "base/os/pipe.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "base/os/file_system.hpp"

namespace dagferry {
namespace {

constexpr int stop_check_milliseconds = 100;
constexpr std::size_t pipe_buffer_bytes = 64 << 10;

bool should_retry() { return errno == EINTR || errno == EAGAIN; }

}  // namespace

Result<void> Pipe::wait_for(short events) {
  pollfd watched{descriptor_, events, 0};
  while (!stop_.stop_requested()) {
    const int ready = ::poll(&watched, 1, stop_check_milliseconds);
    if (ready > 0) return {};
    if (ready < 0 && !should_retry()) return fail_system("cannot wait for " + name_, errno);
  }
  return fail_interrupted();
}

Result<std::size_t> Pipe::read(MutableBytes out) {
  std::size_t done = 0;
  while (done < out.size()) {
    TRY(wait_for(POLLIN));
    const ssize_t count = ::read(descriptor_, out.subspan(done).data(), out.size() - done);
    if (count == 0) break;
    if (count < 0 && !should_retry()) return fail_system("cannot read " + name_, errno);
    if (count > 0) done += static_cast<std::size_t>(count);
  }
  return done;
}

Result<void> Pipe::write(ByteView bytes) {
  if (gathered_.size() + bytes.size() > pipe_buffer_bytes) TRY(flush());
  if (bytes.size() >= pipe_buffer_bytes) return write_now(bytes);
  append(gathered_, bytes);
  return {};
}

Result<void> Pipe::flush() { return write_now(std::exchange(gathered_, {})); }

// A write to a full pipe would outlast a stop. Opening the pipe again gives us a descriptor that
// does not block, without changing the flags of the caller's.
int Pipe::writable_descriptor() {
  if (!unblocked_) {
    FileStatus status{};
    const bool is_pipe = ::fstat(descriptor_, &status) == 0 && S_ISFIFO(status.st_mode);
    auto reopened =
        is_pipe ? posix_file_system().open(fmt::format("/proc/self/fd/{}", descriptor_), O_WRONLY)
                : File();
    unblocked_ = std::move(reopened).value_or(File());
  }
  return unblocked_->is_open() ? unblocked_->descriptor() : descriptor_;
}

Result<void> Pipe::write_now(ByteView bytes) {
  while (!bytes.empty()) {
    TRY(wait_for(POLLOUT));
    const ssize_t count = ::write(writable_descriptor(), bytes.data(), bytes.size());
    if (count < 0 && !should_retry()) return fail_system("cannot write to " + name_, errno);
    if (count > 0) take(bytes, static_cast<std::size_t>(count));
  }
  return {};
}

}  // namespace dagferry
