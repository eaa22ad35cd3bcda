// The algorithm and its names are those of FIPS 180-4.
#include "ipld/sha256_kernels.hpp"

#include "ipld/sha256.hpp"

// EVP, which succeeds these functions, takes longer for each call than a small block does.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <cstdlib>
#include <utility>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace dagferry::ipld {
namespace {

using Lanes = Sha256Kernel::Lanes;

void run_openssl(const Lanes& lanes, std::size_t bytes) {
  Sha256Kernel::Lane& lane = *lanes.front();
  SHA256_CTX context{};
  std::ranges::copy(lane.state, std::begin(context.h));
  SHA256_Update(&context, lane.input.data(), bytes);
  std::ranges::copy(context.h, lane.state.begin());
}

#ifdef __x86_64__

constexpr std::array<std::uint32_t, 64> round_constants{
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

// A vector has the same word of each lane's message. No function takes or gives one by value,
// because that would depend on the instructions that its caller may use.
using Words8 = std::uint32_t __attribute__((vector_size(32)));
using Words16 = std::uint32_t __attribute__((vector_size(64)));
using Bytes32 = std::uint8_t __attribute__((vector_size(32)));
using Bytes64 = std::uint8_t __attribute__((vector_size(64)));

template <typename Words, std::size_t... At>
[[gnu::always_inline]] inline void interleave(const Words& a, const Words& b, Words& low,
                                              Words& high, std::index_sequence<At...> /*all*/) {
  constexpr std::size_t width = sizeof...(At);
  low = __builtin_shufflevector(a, b, (At / 2 + At % 2 * width)...);
  high = __builtin_shufflevector(a, b, (At / 2 + At % 2 * width + width / 2)...);
}

template <typename Words, std::size_t... At>
[[gnu::always_inline]] inline void load_big_endian(const std::uint8_t& first, Words& words,
                                                   std::index_sequence<At...> /*all*/) {
  std::conditional_t<sizeof(Words) == sizeof(Bytes32), Bytes32, Bytes64> bytes;
  std::memcpy(&bytes, &first, sizeof bytes);
  bytes = __builtin_shufflevector(bytes, bytes, (At ^ 3U)...);
  std::memcpy(&words, &bytes, sizeof words);
}

// Reads a square of words, with a row from each input, and transposes it.
template <typename Words, std::size_t Width>
[[gnu::always_inline]] inline void load_square(const std::array<ByteView, Width>& inputs,
                                               std::size_t offset, std::array<Words, Width>& rows) {
#pragma GCC unroll 16
  for (std::size_t lane = 0; lane < Width; ++lane)
    load_big_endian(inputs[lane][offset], rows[lane], std::make_index_sequence<sizeof(Words)>());
#pragma GCC unroll 4
  for (std::size_t pass = 1; pass < Width; pass *= 2) {
    std::array<Words, Width> mixed;
#pragma GCC unroll 8
    for (std::size_t row = 0; row < Width / 2; ++row) {
      interleave(rows[row], rows[row + (Width / 2)], mixed[2 * row], mixed[(2 * row) + 1],
                 std::make_index_sequence<Width>());
    }
#pragma GCC unroll 16
    for (std::size_t row = 0; row < Width; ++row) rows[row] = mixed[row];
  }
}

template <typename Words>
[[gnu::always_inline]] inline void compress(std::array<Words, 8>& state, std::array<Words, 16>& w) {
  auto [a, b, c, d, e, f, g, h] = state;
#pragma GCC unroll 64
  for (std::size_t t = 0; t < round_constants.size(); ++t) {
    if (t >= w.size()) {
      const Words x = w[(t - 15) % 16];
      const Words y = w[(t - 2) % 16];
      w[t % 16] += ((x >> 7 | x << 25) ^ (x >> 18 | x << 14) ^ x >> 3) + w[(t - 7) % 16] +
                   ((y >> 17 | y << 15) ^ (y >> 19 | y << 13) ^ y >> 10);
    }
    const Words t1 = h + round_constants[t] + w[t % 16] + (g ^ (e & (f ^ g))) +
                     ((e >> 6 | e << 26) ^ (e >> 11 | e << 21) ^ (e >> 25 | e << 7));
    const Words t2 = ((a >> 2 | a << 30) ^ (a >> 13 | a << 19) ^ (a >> 22 | a << 10)) +
                     ((a & b) | (c & (a | b)));
    h = g, g = f, f = e, e = d + t1, d = c, c = b, b = a, a = t1 + t2;
  }
  state = {state[0] + a, state[1] + b, state[2] + c, state[3] + d,
           state[4] + e, state[5] + f, state[6] + g, state[7] + h};
}

template <typename Words>
[[gnu::always_inline]] inline void run_vectors(const Lanes& lanes, std::size_t bytes) {
  constexpr std::size_t width = sizeof(Words) / sizeof(std::uint32_t);
  std::array<ByteView, width> inputs;
  std::array<Words, 8> state{};
  for (std::size_t lane = 0; lane < width; ++lane) {
    inputs[lane] = lanes[lane]->input;
    for (std::size_t at = 0; at < state.size(); ++at) state[at][lane] = lanes[lane]->state[at];
  }
  for (std::size_t offset = 0; offset < bytes; offset += Sha256Kernel::step_bytes) {
    std::array<Words, 16> w;
#pragma GCC unroll 2
    for (std::size_t first = 0; first < w.size(); first += width) {
      std::array<Words, width> square;
      load_square(inputs, offset + (first * sizeof(std::uint32_t)), square);
#pragma GCC unroll 16
      for (std::size_t at = 0; at < width; ++at) w[first + at] = square[at];
    }
    compress(state, w);
  }
  for (std::size_t lane = 0; lane < width; ++lane) {
    for (std::size_t at = 0; at < state.size(); ++at) lanes[lane]->state[at] = state[at][lane];
  }
}

[[gnu::target("avx512bw,avx512vl")]] void run_16_avx512(const Lanes& lanes, std::size_t bytes) {
  run_vectors<Words16>(lanes, bytes);
}

[[gnu::target("avx512bw,avx512vl")]] void run_8_avx512(const Lanes& lanes, std::size_t bytes) {
  run_vectors<Words8>(lanes, bytes);
}

[[gnu::target("avx2")]] void run_8_avx2(const Lanes& lanes, std::size_t bytes) {
  run_vectors<Words8>(lanes, bytes);
}

// The SHA instructions keep a state in two vectors, and take four words of a message at a time.
class ShaLane {
 public:
  explicit ShaLane(Sha256Kernel::Lane& lane) : lane_(&lane) {
    const auto [a, b, c, d, e, f, g, h] = lane.state;
    abef_ = std::bit_cast<Quad>(std::array{f, e, b, a});
    cdgh_ = std::bit_cast<Quad>(std::array{h, g, d, c});
  }

  [[gnu::always_inline, gnu::target("sha,ssse3")]] void four_rounds(std::size_t offset,
                                                                    std::size_t quad) {
    if (quad == 0) before_ = {abef_, cdgh_};
    Quad& words = w_[quad % 4];
    if (quad < 4) {
      std::memcpy(&words, &lane_->input[offset + (quad * sizeof words)], sizeof words);
      words = _mm_shuffle_epi8(words, _mm_set_epi64x(0x0c0d0e0f08090a0b, 0x0405060700010203));
    } else {
      const Quad last = w_[(quad + 3) % 4];
      words = _mm_add_epi32(_mm_sha256msg1_epu32(words, w_[(quad + 1) % 4]),
                            _mm_alignr_epi8(last, w_[(quad + 2) % 4], 4));
      words = _mm_sha256msg2_epu32(words, last);
    }
    Quad sums;
    std::memcpy(&sums, &round_constants[4 * quad], sizeof sums);
    sums = _mm_add_epi32(sums, words);
    cdgh_ = _mm_sha256rnds2_epu32(cdgh_, abef_, sums);
    abef_ = _mm_sha256rnds2_epu32(abef_, cdgh_, _mm_unpackhi_epi64(sums, sums));
    if (quad < 15) return;
    abef_ = _mm_add_epi32(abef_, before_[0]);
    cdgh_ = _mm_add_epi32(cdgh_, before_[1]);
  }

  [[gnu::always_inline]] void finish() const {
    const auto [f, e, b, a] = std::bit_cast<std::array<std::uint32_t, 4>>(abef_);
    const auto [h, g, d, c] = std::bit_cast<std::array<std::uint32_t, 4>>(cdgh_);
    lane_->state = {a, b, c, d, e, f, g, h};
  }

 private:
  using Quad = long long __attribute__((vector_size(16)));

  Sha256Kernel::Lane* lane_;
  Quad abef_;
  Quad cdgh_;
  std::array<Quad, 2> before_{};
  std::array<Quad, 4> w_{};
};

// One lane's rounds run while the other's wait for their results.
[[gnu::target("sha,ssse3")]] void run_2_sha(const Lanes& lanes, std::size_t bytes) {
  ShaLane first(*lanes[0]);
  ShaLane second(*lanes[1]);
  for (std::size_t offset = 0; offset < bytes; offset += Sha256Kernel::step_bytes) {
#pragma GCC unroll 16
    for (std::size_t quad = 0; quad < 16; ++quad) {
      first.four_rounds(offset, quad);
      second.four_rounds(offset, quad);
    }
  }
  first.finish();
  second.finish();
}

#endif

}  // namespace

Sha256 sha256(ByteView message) {
  Sha256 digest{};
  SHA256_CTX state;
  SHA256_Init(&state);
  SHA256_Update(&state, message.data(), message.size());
  SHA256_Final(digest.data(), &state);
  return digest;
}

// OpenSSL's settings begin "OPENSSL_ia32cap=FIRST:SECOND", and SECOND has the bits of CPUID leaf 7.
Sha256Instructions Sha256Instructions::available() {
#ifdef __x86_64__
  const char* text = OPENSSL_info(OPENSSL_INFO_CPU_SETTINGS);
  const std::string_view settings = text != nullptr ? text : "";
  if (settings.contains(':')) {
    const std::uint64_t bits = std::strtoull(&settings[settings.find(':') + 1], nullptr, 16);
    const auto has = [bits](unsigned bit) { return (bits >> bit & 1U) != 0; };
    return {.sha = has(29), .avx2 = has(5), .avx512 = has(16) && has(30) && has(31)};
  }
#endif
  return {};
}

std::vector<Sha256Kernel> sha256_kernels_for([[maybe_unused]] Sha256Instructions has) {
  std::vector<Sha256Kernel> kernels;
#ifdef __x86_64__
  if (has.avx512) kernels.push_back({16, has.sha ? 12U : 9U, run_16_avx512});
  if (has.sha) {
    kernels.push_back({2, 2, run_2_sha});
  } else if (has.avx512) {
    kernels.push_back({8, 3, run_8_avx512});
  } else if (has.avx2) {
    kernels.push_back({8, 4, run_8_avx2});
  }
#endif
  kernels.push_back({1, 1, run_openssl});
  return kernels;
}

std::span<const Sha256Kernel> best_sha256_kernels() {
  // Never destroyed: other threads may still hash at exit.
  static const auto& best = *new std::vector(sha256_kernels_for(Sha256Instructions::available()));
  return best;
}

}  // namespace dagferry::ipld
