#include "net/security/aead.hpp"

#if __has_include(<intel-ipsec-mb.h>)

// Its older names are macros like SHA1.
#define NO_COMPAT_IMB_API_053
#include <dlfcn.h>
#include <intel-ipsec-mb.h>

namespace dagferry::net {
namespace {

// We use only its table of functions, so all threads may share it.
const IMB_MGR* load_manager() {
  if (OPENSSL_version_major() > 3 || OPENSSL_version_minor() > 0) return nullptr;
  void* library =
      ::dlopen(fmt::format("libIPSec_MB.so.{}", IMB_VERSION_NUM >> 16).c_str(), RTLD_NOW);
  if (library == nullptr) return nullptr;
  const auto version =
      reinterpret_cast<decltype(&imb_get_version)>(::dlsym(library, "imb_get_version"));
  const auto allocate = reinterpret_cast<decltype(&alloc_mb_mgr)>(::dlsym(library, "alloc_mb_mgr"));
  const auto initialise =
      reinterpret_cast<decltype(&init_mb_mgr_auto)>(::dlsym(library, "init_mb_mgr_auto"));
  // The layout of its structures changes between versions that share a file name.
  if (version == nullptr || allocate == nullptr || initialise == nullptr ||
      version() != IMB_VERSION_NUM) {
    return nullptr;
  }
  IMB_MGR* manager = allocate(0);
  if (manager == nullptr) return nullptr;
  IMB_ARCH architecture = IMB_ARCH_NONE;
  initialise(manager, &architecture);
  return architecture >= IMB_ARCH_AVX2 ? manager : nullptr;
}

class VectorAead final : public Aead {
 public:
  VectorAead(const IMB_MGR& manager, ByteView key, Use use)
      : manager_(&manager),
        update_(use == Use::sealing ? manager.gcm128_enc_update : manager.gcm128_dec_update) {
    manager.gcm128_pre(key.data(), &key_);
  }
  VectorAead(const VectorAead&) = delete;
  VectorAead& operator=(const VectorAead&) = delete;
  ~VectorAead() override {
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

std::unique_ptr<Aead> make_vector_aead(const EVP_CIPHER* cipher, ByteView key, Aead::Use use) {
  if (EVP_CIPHER_get_nid(cipher) != NID_aes_128_gcm) return nullptr;
  static const IMB_MGR* const manager = load_manager();
  return manager != nullptr ? std::make_unique<VectorAead>(*manager, key, use) : nullptr;
}

}  // namespace dagferry::net

#else

std::unique_ptr<dagferry::net::Aead> dagferry::net::make_vector_aead(const EVP_CIPHER* /*cipher*/,
                                                                     ByteView /*key*/,
                                                                     Aead::Use /*use*/) {
  return nullptr;
}

#endif
