// The names of storage/ that repo/ uses throughout.
#pragma once

#include "dagferry/address.hpp"
#include "storage/catalog.hpp"

namespace dagferry::repo {

// NOLINTBEGIN(misc-unused-using-decls)
using storage::AttributedTree;
using storage::BlockIndex;
using storage::Catalog;
using storage::FileId;
using storage::FileRecord;
using storage::Fingerprint;
using storage::GrantRecord;
using storage::Location;
using storage::Members;
using storage::OutputRecord;
using storage::RootRecord;
using storage::ShareId;
using storage::ShareKey;
using storage::ShareRecord;
using storage::Shares;
// NOLINTEND(misc-unused-using-decls)

}  // namespace dagferry::repo
