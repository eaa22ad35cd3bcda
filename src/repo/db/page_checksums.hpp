#pragma once

#include <memory>
#include <string>

#include "base/result.hpp"

namespace dagferry::repo {

// A SQLite VFS, for one connection, that keeps a checksum at the end of each page. SQLite alone
// takes most flipped bits for data, and one such bit can turn a private share into a public one.
//
// A page with one flipped bit is corrected. Reading any other bad page fails with
// SQLITE_IOERR_DATA. A file that was written without checksums is passed through as it is.
//
// A second connection can read beside the first, through a SharedLog. The first then keeps other
// processes out for as long as it is open.
class PageChecksums {
 public:
  // A new database must reserve this much of each page.
  static constexpr int reserved_bytes = 8;

  // Lies on top of the VFS of this name, or of the default one for null.
  // `writer` is that of the first connection, if this one is the second.
  explicit PageChecksums(const char* base, const PageChecksums* writer = nullptr);
  PageChecksums(const PageChecksums&) = delete;
  PageChecksums& operator=(const PageChecksums&) = delete;
  // The connection must have been closed.
  ~PageChecksums();

  [[nodiscard]] const char* vfs_name() const;
  [[nodiscard]] bool are_present() const;
  // The first page is given to SQLite in any case, so that the file's format can be told.
  [[nodiscard]] bool is_first_page_bad() const;
  // Whether a bit was corrected since the last call.
  bool take_corrected();

 private:
  struct Vfs;

  std::unique_ptr<Vfs> vfs_;
};

}  // namespace dagferry::repo
