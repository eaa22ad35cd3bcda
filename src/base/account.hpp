#pragma once

#include <memory>
#include <utility>

namespace dagferry {

// Counts bytes that are held in memory. An account's bytes also count in its parent.
struct Account {
  std::size_t used = 0;
  std::shared_ptr<Account> parent;
};

// Bytes charged to an account for as long as this object lives, so that no path can leak them.
class Reservation {
 public:
  Reservation() = default;
  Reservation(std::shared_ptr<Account> account, std::size_t bytes)
      : account_(std::move(account)), bytes_(bytes) {
    for (Account* at = account_.get(); at != nullptr; at = at->parent.get()) at->used += bytes_;
  }
  Reservation(Reservation&& other) noexcept
      : account_(std::move(other.account_)), bytes_(std::exchange(other.bytes_, 0)) {}
  Reservation& operator=(Reservation&& other) noexcept {
    Reservation taken(std::move(other));
    std::swap(account_, taken.account_);
    std::swap(bytes_, taken.bytes_);
    return *this;
  }
  ~Reservation() {
    for (Account* at = account_.get(); at != nullptr; at = at->parent.get()) at->used -= bytes_;
  }

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  std::shared_ptr<Account> account_;
  std::size_t bytes_ = 0;
};

}  // namespace dagferry
