// Converts between the public forms of an import and the repo's.
#pragma once

#include "dagferry/node.hpp"
#include "repo/import/import.hpp"

namespace dagferry::detail {

repo::ImportSpec import_spec(const AddRequest& request, bool add);
std::vector<Root> roots_of(const repo::ShareRecord& share);
// The same without a name's earlier versions.
std::vector<Root> newest_roots_of(const repo::ShareRecord& share);
// Its path was read as a CAR, and not as a plain file.
bool is_from_car(const repo::ShareRecord& share);

}  // namespace dagferry::detail
