// Objects as open files.
#pragma once

#include "s3/range_cache.hpp"

namespace dagferry::s3 {

// As a file's, with the ETag in place of the inode.
FileStatus status_of_object(const ObjectStatus& object);
FileStatus status_of_prefix();

// Without a version, it stands for a prefix. The caches must outlive the file.
File open_for_reading(StatusCache& statuses, RangeCache& ranges, const Url& url,
                      std::optional<ObjectStatus> version);
// It is written to `spool`, and each sync uploads all of that. With `is_new`, as in Client::put().
File open_for_writing(Client& client, const Url& url, File spool, bool is_new);

}  // namespace dagferry::s3
