#include <nlohmann/json.hpp>

#include "net/openssl.hpp"
#include "support/check.hpp"
#include "support/dag.hpp"

namespace dagferry::test {
namespace {

// The ChaCha20 keystream under the hash of the seed.
class SeededBytes {
 public:
  explicit SeededBytes(const std::string& seed) {
    const Bytes nonce(16);
    EVP_EncryptInit_ex(context_.get(), EVP_chacha20(), nullptr, ipld::sha256(as_bytes(seed)).data(),
                       nonce.data());
  }

  SharedBytes next(std::size_t size) {
    Buffer buffer(size);
    std::uint8_t* bytes = buffer.span().data();
    std::memset(bytes, 0, size);
    int written = 0;
    EVP_EncryptUpdate(context_.get(), bytes, &written, bytes, static_cast<int>(size));
    return std::move(buffer).freeze();
  }

 private:
  net::openssl::Owned<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> context_{EVP_CIPHER_CTX_new()};
};

TEST(Ipip499Fixtures, EveryFileGetsItsCid) {
  REQUIRE_FIXTURES();
  const auto cases =
      nlohmann::json::parse(read_file(fixtures() / "ipfs-specs/ipip-0499-files.json"));
  std::size_t files = 0;
  for (const auto& one : cases["profiles"]) {
    const unixfs::Profile profile =
        one["profile"] == unixfs::profile_v0.name ? unixfs::profile_v0 : unixfs::profile_v1;
    for (const auto& file : one["files"]) {
      unixfs::FileBuilder builder(profile, {}, [](const auto&, auto) { return Result<void>(); });
      SeededBytes source(file.value("seed", ""));
      for (std::size_t left = file["size"]; left > 0;) {
        const std::size_t size = std::min(left, profile.chunk_bytes);
        must(builder.add_chunks(file.contains("text")
                                    ? SharedBytes(to_bytes(as_bytes(file.value("text", ""))))
                                    : source.next(size),
                                true));
        left -= size;
      }
      EXPECT_EQ(file["cid"], must(std::move(builder).finish()).cid.to_string());
      ++files;
    }
  }
  EXPECT_EQ(files, 10U);
}

}  // namespace
}  // namespace dagferry::test
