#include "daemon/output_relay.hpp"

#include <poll.h>
#include <unistd.h>

namespace dagferry::app {
namespace {

// A listing that fits here never waits for its reader, and so is never run twice.
constexpr int relay_buffer_bytes = 1 << 20;
constexpr int end_check_milliseconds = 20;

}  // namespace

OutputRelay::OutputRelay(Content content, int descriptor, std::string name,
                         const std::stop_token& stop)
    : content_(content),
      name_(std::move(name)),
      // The line that tells of an interruption must still get through.
      output_(
          descriptor, name_, stop,
          content == Content::data ? std::chrono::milliseconds() : Stream::last_lines_patience) {
  crypto_onetimeauth_keygen(key_.data());
}

Result<int> OutputRelay::begin_run() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail_system("cannot make a pipe", errno);
  reading_end_ = Descriptor(ends[0]);
  writing_end_ = Descriptor(ends[1]);
  // Large pipes count against a limit of the user's, and many transfers may run at once.
  if (content_ != Content::events) ::fcntl(writing_end_.get(), F_SETPIPE_SZ, relay_buffer_bytes);
  crypto_onetimeauth_init(&run_state_, key_.data());
  run_bytes_ = 0;
  has_run_ended_ = false;
  relaying_ = std::async(std::launch::async, [this] {
    Result<void> relayed = relay_run();
    // This ends the run, as a closed pipe would. An interruption reaches the run by itself.
    if (!relayed && relayed.error().code != ErrorCode::interrupted) reading_end_ = {};
    return relayed;
  });
  return writing_end_.get();
}

Result<void> OutputRelay::end_run() {
  has_run_ended_ = true;
  writing_end_ = {};
  TRY(relaying_.get());
  if (run_bytes_ > delivered_bytes_) {
    delivered_bytes_ = run_bytes_;
    delivered_checksum_ = run_checksum();
  }
  return {};
}

Result<void> OutputRelay::check_caught_up() const {
  if (run_bytes_ < delivered_bytes_) return fail_differing();
  return {};
}

Result<void> OutputRelay::relay_run() {
  std::vector<char> buffer(relay_buffer_bytes);
  std::string unfinished_line;
  while (true) {
    // An owner that is suspended keeps its end open, so the end of the file may never come.
    const bool is_draining = has_run_ended_;
    pollfd watched{reading_end_.get(), POLLIN, 0};
    if (::poll(&watched, 1, is_draining ? 0 : end_check_milliseconds) <= 0) {
      if (is_draining) return {};
      continue;
    }
    const ssize_t size = ::read(reading_end_.get(), buffer.data(), buffer.size());
    if (size == 0) return {};
    if (size < 0) return fail_system("cannot read the command's output", errno);
    std::string_view bytes(buffer.data(), static_cast<std::size_t>(size));
    if (content_ == Content::data) {
      TRY(pass_on(bytes));
      continue;
    }
    if (const std::size_t last = bytes.rfind('\n'); last != std::string_view::npos) {
      TRY(pass_on(std::exchange(unfinished_line, {}).append(bytes.substr(0, last + 1))));
      bytes.remove_prefix(last + 1);
    }
    unfinished_line += bytes;
  }
}

Result<void> OutputRelay::pass_on(std::string_view bytes) {
  if (content_ == Content::events) return output_.write(bytes);
  const auto count = [this](std::string_view part) {
    crypto_onetimeauth_update(&run_state_, reinterpret_cast<const std::uint8_t*>(part.data()),
                              part.size());
    run_bytes_ += part.size();
  };
  if (run_bytes_ < delivered_bytes_) {
    const std::string_view repeated = bytes.substr(0, delivered_bytes_ - run_bytes_);
    count(repeated);
    bytes.remove_prefix(repeated.size());
    if (run_bytes_ == delivered_bytes_ && run_checksum() != delivered_checksum_)
      return fail_differing();
  }
  count(bytes);
  return output_.write(bytes);
}

OutputRelay::Checksum OutputRelay::run_checksum() const {
  crypto_onetimeauth_state state = run_state_;
  Checksum checksum{};
  crypto_onetimeauth_final(&state, checksum.data());
  return checksum;
}

std::unexpected<Error> OutputRelay::fail_differing() const {
  return fail(ErrorCode::source_changed,
              "cannot continue {}: the repo's owner left, and the command now gives other bytes "
              "than before; run it again",
              name_);
}

}  // namespace dagferry::app
