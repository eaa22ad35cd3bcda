#pragma once

#include "storage/block_source.hpp"
#include "unixfs/profile.hpp"

namespace dagferry::unixfs {

// The profile that cuts files as they are cut under this root, which a DAG shows by the sizes of
// its chunks. Null if the blocks in `store` do not tell. It reads no file data.
const Profile* find_profile(storage::BlockSource& store, const Cid& root);

}  // namespace dagferry::unixfs
