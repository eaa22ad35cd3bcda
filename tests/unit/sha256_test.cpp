// Every kernel that this processor can run, against OpenSSL.
#include "ipld/sha256.hpp"

#include <openssl/evp.h>

#include <random>

#include "ipld/block.hpp"
#include "support/check.hpp"

namespace dagferry::test {
namespace {

class Sha256Kernels : public testing::Test {
 protected:
  Sha256Kernels() {
    std::ranges::generate(bytes, [this] { return static_cast<std::uint8_t>(random()); });
  }

  // Each begins somewhere else, so no two are equal, and most are not aligned.
  ByteView message_of(std::size_t size) {
    return ByteView(bytes).subspan(random() % (bytes.size() - size), size);
  }

  static void expect_digests_of_openssl(const std::vector<ByteView>& messages) {
    std::vector<ipld::Sha256> expected(messages.size());
    for (std::size_t at = 0; at < messages.size(); ++at) {
      ASSERT_EQ(EVP_Digest(messages[at].data(), messages[at].size(), expected[at].data(), nullptr,
                           EVP_sha256(), nullptr),
                1);
    }
    const auto has = ipld::Sha256Instructions::available();
    for (const unsigned allowed : {0b000, 0b001, 0b010, 0b110, 0b111}) {
      const auto kernels = ipld::sha256_kernels_for({.sha = has.sha && (allowed & 1U) != 0,
                                                     .avx2 = has.avx2 && (allowed & 2U) != 0,
                                                     .avx512 = has.avx512 && (allowed & 4U) != 0});
      ASSERT_TRUE(ipld::sha256_each(messages, kernels) == expected)
          << messages.size() << " messages, instructions " << allowed;
    }
  }

  std::mt19937 random{1};
  Bytes bytes = Bytes(3 << 19);
};

TEST_F(Sha256Kernels, AgreeOnEveryShortLengthInEveryLane) {
  for (std::size_t size = 0; size <= 260; ++size) {
    std::vector<ByteView> messages(16);
    std::ranges::generate(messages, [&] { return message_of(size); });
    expect_digests_of_openssl(messages);
  }
}

TEST_F(Sha256Kernels, AgreeOnEveryLengthNearTheSizesOfChunks) {
  for (const std::size_t chunk : {64 << 10, 256 << 10, 1 << 20}) {
    std::vector<ByteView> messages;
    for (std::size_t size = chunk - 65; size <= chunk + 65; ++size)
      messages.push_back(message_of(size));
    expect_digests_of_openssl(messages);
  }
}

TEST_F(Sha256Kernels, AgreeOnAnyNumberOfMixedLengths) {
  for (std::size_t count = 0; count <= 70; ++count) {
    std::vector<ByteView> messages(count);
    std::ranges::generate(messages, [&] { return message_of(random() % (4U << random() % 14)); });
    expect_digests_of_openssl(messages);
  }
}

TEST_F(Sha256Kernels, AreChosenByWhatTheProcessorHas) {
#ifdef __x86_64__
  const auto has = ipld::Sha256Instructions::available();
  const bool is_masked = std::getenv("OPENSSL_ia32cap") != nullptr;
  EXPECT_TRUE(is_masked || has.avx2 == (__builtin_cpu_supports("avx2") != 0));
  EXPECT_TRUE(is_masked || has.avx512 == (__builtin_cpu_supports("avx512vl") != 0));
#endif
  EXPECT_EQ(ipld::best_sha256_kernels().back().lanes, 1U);
}

TEST_F(Sha256Kernels, BlocksOfOtherHashesAndOfNoneKeepTheirPlaces) {
  std::vector<ipld::Block::Unhashed> blocks;
  for (std::uint64_t at = 0; at < 60; ++at) {
    const std::array<ipld::Prefix, 6> prefixes{{{},
                                                {.digest_size = 20},
                                                {.digest_size = 33},
                                                {.hash = ipld::hash::identity},
                                                {.hash = ipld::hash::blake2b_256},
                                                {.hash = 0x1e}}};
    blocks.push_back({prefixes.at(at % prefixes.size()), Buffer::copy_of(message_of(3 * at))});
  }
  const auto hashed = ipld::Block::hash_each(blocks);
  ASSERT_EQ(hashed.size(), blocks.size());
  for (std::size_t at = 0; at < blocks.size(); ++at) {
    const auto alone = ipld::Block::hash(blocks[at].prefix, blocks[at].data);
    ASSERT_EQ(hashed[at].has_value(), alone.has_value()) << at;
    EXPECT_TRUE(!alone || hashed[at]->cid() == alone->cid()) << at;
  }
}

}  // namespace
}  // namespace dagferry::test
