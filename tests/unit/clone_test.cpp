// A TrackedFile on a file system that clones, which few test machines have.
#include "base/random.hpp"
#include "repo/tracked_file.hpp"
#include "support/check.hpp"

namespace dagferry::test {
namespace {

// Like XFS, it clones only whole pages.
class CloningHandle final : public File::Handle {
 public:
  Bytes content;
  std::size_t cloned_bytes = 0;

  bool clone(const Handle& from, std::uint64_t from_offset, std::uint64_t offset,
             std::uint64_t size) override {
    if ((from_offset | offset | size) % 4096 != 0) return false;
    const Bytes& source = dynamic_cast<const CloningHandle&>(from).content;
    cloned_bytes += write(offset, ByteView(source).subspan(from_offset, size)).value();
    return true;
  }
  Call<std::size_t> read(std::uint64_t offset, MutableBytes out) override {
    copy_bytes(ByteView(content).subspan(offset, out.size()), out);
    return out.size();
  }
  Call<std::size_t> write(std::uint64_t offset, ByteView bytes) override {
    content.resize(std::max(content.size(), offset + bytes.size()));
    copy_bytes(bytes, MutableBytes(content).subspan(offset));
    return bytes.size();
  }

  Call<FileStatus> status() override { return {}; }
  Call<void> truncate(std::uint64_t /*size*/) override { return {}; }
  Call<void> allocate(std::uint64_t /*size*/) override { return {}; }
  Call<void> set_mode(mode_t /*mode*/) override { return {}; }
  Call<void> set_mtime(timespec /*time*/) override { return {}; }
  Call<void> sync() override { return {}; }
  Call<void> sync_file_system() override { return {}; }
  Call<bool> can_sync_file_system() override { return false; }
  Call<bool> try_lock() override { return true; }
  Call<void> lock_shared(std::uint64_t /*offset*/) override { return {}; }
  Call<bool> is_locked_by_another(std::uint64_t /*at*/, std::uint64_t /*size*/) override {
    return false;
  }
  Call<void> close() override { return {}; }
};

class Cloning : public testing::Test {
 protected:
  static File open(CloningHandle*& handle) {
    auto owned = std::make_unique<CloningHandle>();
    handle = owned.get();
    return {"file", std::move(owned)};
  }

  Cloning() {
    old_version->content.resize(10 << 20);
    random_bytes(old_version->content);
  }

  // Appends a range of the old version, in chunks that end within pages.
  void reuse(std::size_t from, std::size_t to) {
    for (std::size_t at = from; at < to; at += 25'001) {
      put(ByteView(old_version->content).subspan(at, std::min<std::size_t>(25'001, to - at)),
          {origin, at});
    }
  }

  void put(ByteView bytes, const repo::Origin& from = {}) {
    must(part.write(expected.size(), bytes, from));
    append(expected, bytes);
  }

  bool is_right() {
    must(part.flush());
    return equal(new_version->content, expected);
  }

  CloningHandle* old_version = nullptr;
  CloningHandle* new_version = nullptr;
  std::shared_ptr<const File> origin = std::make_shared<const File>(open(old_version));
  repo::DiskPool pool;
  repo::TrackedFile part{pool, {}, open(new_version)};
  Bytes expected;
};

TEST_F(Cloning, SharesEveryWholePageThatKeepsItsAlignment) {
  reuse(0, (5 << 20) + 100);
  put(Bytes(8192 + 50, 1));
  reuse((5 << 20) + 150, 9 << 20);
  put(Bytes(3, 2));
  reuse(9 << 20, 10 << 20);
  EXPECT_TRUE(is_right());
  EXPECT_EQ(new_version->cloned_bytes, (9U << 20U) - 4096);
}

TEST_F(Cloning, WritesTheVerifiedBytesIfTheOriginHasChangedSince) {
  reuse(0, 1 << 20);
  old_version->content.at(500'000) ^= 1U;
  EXPECT_TRUE(is_right());
  EXPECT_EQ(new_version->cloned_bytes, 1U << 20U);
}

}  // namespace
}  // namespace dagferry::test
