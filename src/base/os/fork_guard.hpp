#pragma once

namespace dagferry {

// Goes around work that takes a lock of the whole process, as OpenSSL's handshakes do. After
// prepare_for_forks(), a fork() on another thread waits for it. They may be nested.
class ForkGuard {
 public:
  ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();

 private:
  bool is_held_;
};

}  // namespace dagferry
