#include "repo/db/page_checksums.hpp"

#include <sqlite3.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>

#include "repo/db/shared_log.hpp"

namespace dagferry::repo {
namespace {

// From SQLite's file format.
constexpr int database_page_bytes = 4096;
constexpr std::size_t reserve_field_at = 20;
constexpr std::int64_t wal_header_bytes = 32;
constexpr std::int64_t frame_header_bytes = 24;
constexpr std::int64_t frame_bytes = frame_header_bytes + database_page_bytes;

constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15U;
constexpr std::uint64_t other_odd_factor = 0xD6E8FEB86659FD93U;

constexpr std::uint64_t little_endian(std::uint64_t word) {
  return std::endian::native == std::endian::little ? word : std::byteswap(word);
}

// Its last word is the checksum: a sum with one term for each other word. That is quick, and the
// effect of any one bit on it is known without adding up the rest again.
class DatabasePage {
 public:
  void* data() { return words_.data(); }
  MutableBytes bytes() { return {static_cast<std::uint8_t*>(data()), database_page_bytes}; }

  [[nodiscard]] std::uint64_t stored_sum() const { return little_endian(words_.back()); }
  void store_sum(std::uint64_t sum) { words_.back() = little_endian(sum); }

  // The offset counts, so that a page in the wrong place is noticed.
  [[nodiscard]] std::uint64_t sum(std::int64_t offset) const {
    auto total = static_cast<std::uint64_t>(offset);
    const std::uint64_t* words = words_.data();
    for (std::size_t at = 0; at < summed_words; ++at) total += term(at, words[at]);
    return total;
  }

  // Flips the one bit that would add `difference` to the sum, if there is one.
  bool flip_bit_worth(std::uint64_t difference) {
    for (std::size_t at = 0; at < summed_words; ++at) {
      std::uint64_t& word = words_.at(at);
      const std::uint64_t wanted = term(at, word) + difference;
      for (std::uint64_t bit = 1; bit != 0; bit <<= 1U) {
        if (term(at, word ^ bit) != wanted) continue;
        word ^= bit;
        return true;
      }
    }
    return false;
  }

 private:
  static constexpr std::size_t summed_words = database_page_bytes / sizeof(std::uint64_t) - 1;

  // Each step can be undone, so a change to one word always changes the sum.
  static std::uint64_t term(std::size_t at, std::uint64_t word) {
    std::uint64_t mixed = little_endian(word) + (at + 1) * golden_ratio;
    mixed = (mixed ^ mixed >> 32U) * other_odd_factor;
    mixed = (mixed ^ mixed >> 32U) * golden_ratio;
    return mixed ^ mixed >> 32U;
  }

  std::array<std::uint64_t, summed_words + 1> words_{};
};

}  // namespace

// The base VFS opens each file, and then its table of methods is swapped for a copy in which
// reading and writing are ours.
struct PageChecksums::Vfs : sqlite3_vfs {
  struct Methods : sqlite3_io_methods {
    const sqlite3_io_methods* base = nullptr;
    Vfs* owner = nullptr;
  };

  static const Methods& methods_of(sqlite3_file* file) {
    return *static_cast<const Methods*>(file->pMethods);
  }

  static int open(sqlite3_vfs* vfs, const char* path, sqlite3_file* file, int flags, int* granted) {
    Vfs& self = *static_cast<Vfs*>(vfs);
    const int status = self.base->xOpen(self.base, path, file, flags, granted);
    const bool is_wal = (flags & SQLITE_OPEN_WAL) != 0;
    if (status != SQLITE_OK || (!is_wal && (flags & SQLITE_OPEN_MAIN_DB) == 0)) return status;
    Methods& methods = is_wal ? self.wal_methods : self.main_methods;
    methods = {*file->pMethods, file->pMethods, &self};
    // Later versions could map the file into memory, and so pass us by.
    methods.iVersion = 2;
    methods.xLock = lock;
    methods.xUnlock = [](sqlite3_file*, int) { return SQLITE_OK; };
    methods.xShmMap = map_log_index;
    methods.xShmLock = lock_log_index;
    methods.xShmBarrier = [](sqlite3_file* of) { methods_of(of).owner->log->synchronise(); };
    methods.xShmUnmap = [](sqlite3_file*, int) { return SQLITE_OK; };
    methods.xRead = is_wal ? read_wal : read_main;
    methods.xWrite = is_wal ? write_wal : write_main;
    file->pMethods = &methods;
    if (is_wal && !self.is_reader) self.log->forget_sums();
    return is_wal ? SQLITE_OK : self.look_for_checksums(file);
  }

  // A reader that got more than a shared lock would delete the log when it is closed.
  static int lock(sqlite3_file* file, int level) {
    const Methods& methods = methods_of(file);
    if (methods.owner->is_reader) return level == SQLITE_LOCK_SHARED ? SQLITE_OK : SQLITE_BUSY;
    int status = methods.base->xLock(file, SQLITE_LOCK_SHARED);
    if (status == SQLITE_OK) status = methods.base->xLock(file, SQLITE_LOCK_EXCLUSIVE);
    if (status == SQLITE_BUSY) methods.base->xUnlock(file, SQLITE_LOCK_NONE);
    return status;
  }

  static int map_log_index(sqlite3_file* file, int region, int bytes, int extend,
                           void volatile** memory) {
    *memory = methods_of(file).owner->log->map(static_cast<std::size_t>(region),
                                               static_cast<std::size_t>(bytes), extend != 0);
    return SQLITE_OK;
  }

  static int lock_log_index(sqlite3_file* file, int first, int count, int flags) {
    Vfs& self = *methods_of(file).owner;
    const unsigned locks = ((1U << count) - 1) << first;
    SharedLog::Locks wanted{self.locks.shared & ~locks, self.locks.exclusive & ~locks};
    if ((flags & SQLITE_SHM_LOCK) != 0)
      ((flags & SQLITE_SHM_SHARED) != 0 ? wanted.shared : wanted.exclusive) |= locks;
    return self.log->relock(self.locks, wanted) ? SQLITE_OK : SQLITE_BUSY;
  }

  // A disk's error counts as damage only if it comes twice.
  static int read_page(sqlite3_file* file, DatabasePage& page, std::int64_t offset) {
    const auto read = [&] {
      return methods_of(file).base->xRead(file, page.data(), database_page_bytes, offset);
    };
    const int status = read();
    return status == SQLITE_OK || status == SQLITE_IOERR_SHORT_READ ? status : read();
  }

  // SQLite's own VACUUM keeps the reserve, and leaves zeros in it.
  int look_for_checksums(sqlite3_file* file) {
    DatabasePage page;
    const int status = read_page(file, page, 0);
    if (status == SQLITE_IOERR_READ) return status;
    if (status != SQLITE_OK) return SQLITE_OK;
    const bool has_reserve = std::exchange(page.bytes()[reserve_field_at], reserved_bytes) ==
                             static_cast<std::uint8_t>(reserved_bytes);
    are_present = (has_reserve && page.stored_sum() != 0) || page.sum(0) == page.stored_sum();
    return SQLITE_OK;
  }

  bool check_or_correct(sqlite3_file* file, DatabasePage& page, std::int64_t offset,
                        std::uint64_t expected) {
    const std::uint64_t found = page.sum(offset);
    if (found == expected) return true;
    if (expected == page.stored_sum() && std::has_single_bit(found ^ expected)) {
      page.store_sum(found);
    } else if (!page.flip_bit_worth(expected - found)) {
      return false;
    }
    corrected = true;
    // If this fails, the next read corrects the bit again.
    if (!is_reader) methods_of(file).base->xWrite(file, page.data(), database_page_bytes, offset);
    return true;
  }

  static int read_main(sqlite3_file* file, void* out, int size, sqlite3_int64 offset) {
    const Methods& methods = methods_of(file);
    Vfs& self = *methods.owner;
    const std::int64_t within = offset % database_page_bytes;
    if (!self.are_present || within + size > database_page_bytes)
      return methods.base->xRead(file, out, size, offset);
    DatabasePage page;
    const std::int64_t start = offset - within;
    const int status = read_page(file, page, start);
    if (status == SQLITE_IOERR_SHORT_READ && start == 0)
      return methods.base->xRead(file, out, size, offset);
    if (status != SQLITE_OK) return status == SQLITE_IOERR_SHORT_READ ? SQLITE_IOERR_DATA : status;
    const bool is_sound = self.check_or_correct(file, page, start, page.stored_sum());
    if (!is_sound && start != 0) return SQLITE_IOERR_DATA;
    // The header alone is also read while the log has a newer copy of a page that is torn here.
    if (start == 0 && size == database_page_bytes) self.is_first_page_bad = !is_sound;
    std::memcpy(out, &page.bytes()[static_cast<std::size_t>(within)],
                static_cast<std::size_t>(size));
    return SQLITE_OK;
  }

  static int write_main(sqlite3_file* file, const void* bytes, int size, sqlite3_int64 offset) {
    const Methods& methods = methods_of(file);
    if (!methods.owner->are_present || size != database_page_bytes)
      return methods.base->xWrite(file, bytes, size, offset);
    DatabasePage page;
    std::memcpy(page.data(), bytes, database_page_bytes);
    page.store_sum(page.sum(offset));
    return methods.base->xWrite(file, page.data(), size, offset);
  }

  // The frame whose page this offset lies in.
  static std::optional<std::size_t> frame_at(std::int64_t offset) {
    const std::int64_t at = offset - wal_header_bytes;
    if (at % frame_bytes < frame_header_bytes) return std::nullopt;
    return static_cast<std::size_t>(at / frame_bytes);
  }

  static int read_wal(sqlite3_file* file, void* out, int size, sqlite3_int64 offset) {
    const Methods& methods = methods_of(file);
    const auto frame = frame_at(offset);
    const std::uint64_t sum = frame ? methods.owner->log->sum_of(*frame) : 0;
    if (sum == 0 || size != database_page_bytes)
      return methods.base->xRead(file, out, size, offset);
    DatabasePage page;
    const int status = read_page(file, page, offset);
    if (status != SQLITE_OK) return status == SQLITE_IOERR_SHORT_READ ? SQLITE_IOERR_DATA : status;
    if (!methods.owner->check_or_correct(file, page, offset, sum)) return SQLITE_IOERR_DATA;
    std::memcpy(out, page.data(), database_page_bytes);
    return SQLITE_OK;
  }

  static int write_wal(sqlite3_file* file, const void* bytes, int size, sqlite3_int64 offset) {
    const Methods& methods = methods_of(file);
    const int status = methods.base->xWrite(file, bytes, size, offset);
    const auto frame = frame_at(offset);
    if (!frame) return status;
    std::uint64_t sum = 0;
    if (status == SQLITE_OK && size == database_page_bytes) {
      DatabasePage page;
      std::memcpy(page.data(), bytes, database_page_bytes);
      sum = page.sum(offset);
    }
    methods.owner->log->set_sum(*frame, sum);
    return status;
  }

  sqlite3_vfs* base = nullptr;
  std::string name;
  Methods main_methods{};
  Methods wal_methods{};
  std::shared_ptr<SharedLog> log;
  SharedLog::Locks locks;
  bool is_reader = false;
  bool are_present = true;
  bool is_first_page_bad = false;
  bool corrected = false;
};

PageChecksums::PageChecksums(const char* base, const PageChecksums* writer)
    : vfs_(std::make_unique<Vfs>()) {
  vfs_->is_reader = writer != nullptr;
  vfs_->log = writer != nullptr ? writer->vfs_->log : std::make_shared<SharedLog>();
  vfs_->base = sqlite3_vfs_find(base);
  ensure(vfs_->base != nullptr, "a file system's VFS is registered");
  // Field by field, because another thread may be changing the link to the next VFS.
  const sqlite3_vfs& from = *vfs_->base;
  vfs_->iVersion = 1;
  vfs_->szOsFile = from.szOsFile;
  vfs_->mxPathname = from.mxPathname;
  vfs_->pAppData = from.pAppData;
  vfs_->xOpen = Vfs::open;
  vfs_->xDelete = from.xDelete;
  vfs_->xAccess = from.xAccess;
  vfs_->xFullPathname = from.xFullPathname;
  vfs_->xRandomness = from.xRandomness;
  vfs_->xSleep = from.xSleep;
  vfs_->xCurrentTime = from.xCurrentTime;
  vfs_->xGetLastError = from.xGetLastError;
  vfs_->name = fmt::format("dagferry-checksums-{}", static_cast<void*>(this));
  vfs_->zName = vfs_->name.c_str();
  sqlite3_vfs_register(vfs_.get(), 0);
}

PageChecksums::~PageChecksums() { sqlite3_vfs_unregister(vfs_.get()); }

const char* PageChecksums::vfs_name() const { return vfs_->zName; }
bool PageChecksums::are_present() const { return vfs_->are_present; }
bool PageChecksums::is_first_page_bad() const { return vfs_->is_first_page_bad; }
bool PageChecksums::take_corrected() { return std::exchange(vfs_->corrected, false); }

}  // namespace dagferry::repo
