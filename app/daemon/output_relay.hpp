#pragma once

#include <sodium.h>

#include <array>
#include <atomic>
#include <future>

#include "support/stream.hpp"

namespace dagferry::app {

// Passes a command's output on to its reader, over several runs of that command. Each run writes
// from the start, so the relay drops what the reader already has, and checks that it is the same.
class OutputRelay {
 public:
  // Of a listing and of events, only whole lines are passed on. Events differ from run to run, so
  // the reader gets those of every run.
  enum class Content : std::uint8_t { data, listing, events };

  OutputRelay(Content content, int descriptor, std::string name, const std::stop_token& stop);
  ~OutputRelay() { has_run_ended_ = true; }

  // Returns the descriptor for the run to write to. It is open until end_run().
  Result<int> begin_run();
  // Waits until all that the run wrote has been passed on.
  Result<void> end_run();
  // Fails if the last run wrote less than an earlier one.
  [[nodiscard]] Result<void> check_caught_up() const;

 private:
  using Checksum = std::array<std::uint8_t, crypto_onetimeauth_BYTES>;

  Result<void> relay_run();
  Result<void> pass_on(std::string_view bytes);
  [[nodiscard]] Checksum run_checksum() const;
  [[nodiscard]] std::unexpected<Error> fail_differing() const;

  // Poly1305 serves as a fast checksum that takes its input in pieces of any size.
  crypto_onetimeauth_state run_state_{};
  std::array<std::uint8_t, crypto_onetimeauth_KEYBYTES> key_{};
  std::uint64_t run_bytes_ = 0;
  // What the reader has had, which is the longest run so far.
  Checksum delivered_checksum_{};
  std::uint64_t delivered_bytes_ = 0;

  Content content_;
  std::string name_;
  Stream output_;
  Descriptor reading_end_;
  Descriptor writing_end_;
  std::atomic<bool> has_run_ended_ = false;
  std::future<Result<void>> relaying_;
};

}  // namespace dagferry::app
