#pragma once

#include <fcntl.h>

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>

#include "support/result.hpp"

namespace dagferry::app {

// Owns a file descriptor, or nothing if the call that should have made one failed.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number < 0 ? nullptr : new int(number)) {}

  // Takes the flags of open(2), and never waits for a FIFO's other end. A new file is private.
  static Result<Descriptor> open(const std::filesystem::path& path, int flags);

  [[nodiscard]] int get() const { return number_ ? *number_ : -1; }
  explicit operator bool() const { return number_ != nullptr; }

 private:
  struct Close {
    void operator()(const int* number) const;
  };

  std::unique_ptr<const int, Close> number_;
};

// Reads or writes a borrowed descriptor. Unlike an iostream, it stops waiting after a signal.
class Stream {
 public:
  // How long the last lines of a stopped command may wait for their reader.
  static constexpr std::chrono::milliseconds last_lines_patience{2000};

  // After `stop`, reads fail with `interrupted`. So do writes, once they have waited for
  // `patience`.
  Stream(int descriptor, std::string name, std::stop_token stop,
         std::chrono::milliseconds patience = {})
      : descriptor_(descriptor),
        name_(std::move(name)),
        stop_(std::move(stop)),
        patience_(patience) {}

  // Shorter than `size` only at the end of the input.
  Result<std::string> read(std::size_t size);
  Result<void> write(std::string_view bytes);

 private:
  Result<void> wait_for(short event);
  ssize_t write_some(std::string_view bytes);

  int descriptor_;
  std::string name_;
  std::stop_token stop_;
  std::chrono::milliseconds patience_;
  // Both are set by the first write.
  std::optional<std::filesystem::file_type> type_;
  Descriptor nonblocking_;
};

// The path by which this process can open a descriptor's file again.
std::string path_of_descriptor(int descriptor);

}  // namespace dagferry::app
