#include "net/security/aead.hpp"

namespace dagferry::net {
namespace {

using openssl::require;

class OpensslAead final : public Aead {
 public:
  OpensslAead(const EVP_CIPHER* cipher, ByteView key, Use use) {
    require(context_ && EVP_CipherInit_ex2(context_.get(), cipher, key.data(), nullptr,
                                           use == Use::sealing ? 1 : 0, nullptr) == 1);
  }

  void begin(const Nonce& nonce, ByteView associated) override {
    require(EVP_CipherInit_ex2(context_.get(), nullptr, nullptr, nonce.data(), -1, nullptr) == 1);
    crypt(associated, nullptr);
  }

  void crypt(ByteView input, std::uint8_t* out) override {
    int size = 0;
    // OpenSSL would take a null input for the end of the message.
    require(input.empty() || EVP_CipherUpdate(context_.get(), out, &size, input.data(),
                                              static_cast<int>(input.size())) == 1);
  }

  Tag finish_sealing() override {
    Tag tag{};
    int size = 0;
    require(EVP_CipherFinal_ex(context_.get(), tag.data(), &size) == 1);
    control(EVP_CTRL_AEAD_GET_TAG, tag);
    return tag;
  }

  bool finish_opening(Tag tag) override {
    control(EVP_CTRL_AEAD_SET_TAG, tag);
    int size = 0;
    if (EVP_CipherFinal_ex(context_.get(), tag.data(), &size) == 1) return true;
    ERR_clear_error();
    return false;
  }

 private:
  void control(int command, Tag& tag) {
    require(EVP_CIPHER_CTX_ctrl(context_.get(), command, sizeof tag, tag.data()) == 1);
  }

  openssl::Owned<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> context_{EVP_CIPHER_CTX_new()};
};

}  // namespace

std::unique_ptr<Aead> make_aead(const EVP_CIPHER* cipher, ByteView key, Aead::Use use) {
  if (EVP_CIPHER_get_nid(cipher) == NID_aes_128_gcm) {
    if (auto faster = make_ipsec_mb_aes_128_gcm(key, use)) return faster;
  }
  return std::make_unique<OpensslAead>(cipher, key, use);
}

}  // namespace dagferry::net
