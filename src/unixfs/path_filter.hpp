#pragma once

#include "base/ignore_rules.hpp"
#include "ipld/expansion.hpp"

namespace dagferry::unixfs {

// Leaves out the entries that the rules exclude. Paths start where the walk begins to want all.
std::shared_ptr<const ipld::LinkFilter> make_path_filter(IgnoreRules rules);

}  // namespace dagferry::unixfs
