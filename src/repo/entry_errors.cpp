#include "repo/entry_errors.hpp"

namespace dagferry::repo {

bool concerns_only_entry(const FileError& error) {
  constexpr std::array causes{EACCES,  EPERM,   ENAMETOOLONG, EINVAL,    EILSEQ,
                              ENOTSUP, ENOSYS,  EEXIST,       EMLINK,    ELOOP,
                              EISDIR,  ENOTDIR, EBUSY,        ENOTEMPTY, ENOENT};
  return std::ranges::count(causes, error.number) > 0;
}

Result<void> unless_unsupported(const FileResult<void>& set) {
  if (set || concerns_only_entry(set.error())) return {};
  return set;
}

}  // namespace dagferry::repo
