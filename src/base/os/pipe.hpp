#pragma once

#include <stop_token>

#include "base/os/file.hpp"

namespace dagferry {

// Reads or writes a caller's descriptor in sequence. The other end may stall for as long as it
// likes, but a stop ends the wait.
class Pipe {
 public:
  Pipe(int descriptor, std::string name, std::stop_token stop)
      : descriptor_(descriptor), name_(std::move(name)), stop_(std::move(stop)) {}

  // Fills `out`, unless the input ends first.
  Result<std::size_t> read(MutableBytes out);
  // Gathers small writes until flush().
  Result<void> write(ByteView bytes);
  Result<void> flush();

 private:
  Result<void> write_now(ByteView bytes);
  Result<void> wait_for(short events);
  int writable_descriptor();

  int descriptor_;
  std::string name_;
  std::stop_token stop_;
  std::optional<File> unblocked_;
  Bytes gathered_;
};

}  // namespace dagferry
