#pragma once

#include "ipld/cid.hpp"
#include "ipld/sha256.hpp"

namespace dagferry::ipld {

// Fails with `unsupported` unless we can check a block against this CID.
Result<void> check_hash_supported(const Cid& cid);

// Bytes and the CID that they hash to. There is no way to make one without hashing.
class Block {
 public:
  struct Unhashed {
    Prefix prefix;
    SharedBytes data;
  };

  static Result<Block> hash(const Prefix& prefix, SharedBytes data);
  // The same for each, but faster.
  static std::vector<Result<Block>> hash_each(std::vector<Unhashed> blocks);
  static Result<Block> verify(const Cid& cid, SharedBytes data);
  // The block that an identity CID holds within itself.
  static Result<Block> inlined(const Cid& cid);

  // With memory of its own.
  [[nodiscard]] Block copy() const { return {cid_, Buffer::copy_of(data_.view())}; }
  [[nodiscard]] const Cid& cid() const { return cid_; }
  [[nodiscard]] const SharedBytes& data() const { return data_; }

 private:
  Block(Cid cid, SharedBytes data) : cid_(std::move(cid)), data_(std::move(data)) {}

  static Result<Block> with_digest(Prefix prefix, ByteView digest, SharedBytes data);

  Cid cid_;
  SharedBytes data_;
};

}  // namespace dagferry::ipld
