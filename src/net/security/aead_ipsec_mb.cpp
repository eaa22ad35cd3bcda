#include "net/security/aead.hpp"

// CMakeLists.txt links the library on the same condition.
#if __has_include(<intel-ipsec-mb.h>) && !OPENSSL_VERSION_PREREQ(3, 1)

// Its older names are macros like SHA1.
#define NO_COMPAT_IMB_API_053
#include <intel-ipsec-mb.h>

namespace dagferry::net {
namespace {

// We use only its table of functions, so all threads may share it.
const IMB_MGR* make_ipsec_mb_manager() {
  // The layout of its structures changes between versions that share a file name.
  if (imb_get_version() != IMB_VERSION_NUM) return nullptr;
  IMB_MGR* manager = alloc_mb_mgr(0);
  if (manager == nullptr) return nullptr;
  IMB_ARCH architecture = IMB_ARCH_NONE;
  init_mb_mgr_auto(manager, &architecture);
  if (architecture >= IMB_ARCH_AVX2) return manager;
  free_mb_mgr(manager);
  return nullptr;
}

class IpsecMbAead final : public Aead {
 public:
  IpsecMbAead(const IMB_MGR& manager, ByteView key, Use use)
      : manager_(&manager),
        update_(use == Use::sealing ? manager.gcm128_enc_update : manager.gcm128_dec_update) {
    manager.gcm128_pre(key.data(), &key_);
  }
  IpsecMbAead(const IpsecMbAead&) = delete;
  IpsecMbAead& operator=(const IpsecMbAead&) = delete;
  ~IpsecMbAead() override {
    OPENSSL_cleanse(&key_, sizeof key_);
    OPENSSL_cleanse(&message_, sizeof message_);
  }

  void begin(const Nonce& nonce, ByteView associated) override {
    manager_->gcm128_init(&key_, &message_, nonce.data(), associated.data(), associated.size());
  }

  void crypt(ByteView input, std::uint8_t* out) override {
    update_(&key_, &message_, out, input.data(), input.size());
  }

  Tag finish_sealing() override {
    Tag tag{};
    manager_->gcm128_enc_finalize(&key_, &message_, tag.data(), tag.size());
    return tag;
  }

  bool finish_opening(Tag tag) override {
    // So that a call that writes nothing cannot pass.
    Tag computed = tag;
    computed.front() ^= 1U;
    manager_->gcm128_dec_finalize(&key_, &message_, computed.data(), computed.size());
    return CRYPTO_memcmp(computed.data(), tag.data(), tag.size()) == 0;
  }

 private:
  alignas(64) gcm_key_data key_{};
  gcm_context_data message_{};
  const IMB_MGR* manager_;
  aes_gcm_enc_dec_update_t update_;
};

}  // namespace

std::unique_ptr<Aead> make_ipsec_mb_aes_128_gcm(ByteView key, Aead::Use use) {
  static const IMB_MGR* const manager = make_ipsec_mb_manager();
  return manager != nullptr ? std::make_unique<IpsecMbAead>(*manager, key, use) : nullptr;
}

}  // namespace dagferry::net

#else

std::unique_ptr<dagferry::net::Aead> dagferry::net::make_ipsec_mb_aes_128_gcm(ByteView /*key*/,
                                                                              Aead::Use /*use*/) {
  return nullptr;
}

#endif
