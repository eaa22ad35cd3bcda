#pragma once

#include "base/bytes.hpp"

namespace dagferry::ipld {

// Runs SHA-256's compression function on several independent messages, one in each lane.
struct Sha256Kernel {
  static constexpr std::size_t lanes_max = 16;
  // What the standard calls a block.
  static constexpr std::size_t step_bytes = 64;

  struct Lane {
    std::array<std::uint32_t, 8> state{0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                       0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
    ByteView input;
  };
  using Lanes = std::array<Lane*, lanes_max>;

  std::size_t lanes;
  // With fewer messages, the next kernel in its list is faster.
  std::size_t lanes_worth_using;
  // Folds that many bytes of each input, a multiple of `step_bytes`, into its state.
  void (*run)(const Lanes& lanes, std::size_t bytes);
};

struct Sha256Instructions {
  bool sha = false;
  bool avx2 = false;
  bool avx512 = false;

  // Those that the processor has, and that OPENSSL_ia32cap does not rule out.
  static Sha256Instructions available();
};

// From the widest to OpenSSL's, which has one lane.
std::vector<Sha256Kernel> sha256_kernels_for(Sha256Instructions has);
std::span<const Sha256Kernel> best_sha256_kernels();

}  // namespace dagferry::ipld
