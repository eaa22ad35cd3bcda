#pragma once

#include "ipld/selector_syntax.hpp"
#include "ipld/walker.hpp"
#include "repo/reader.hpp"
#include "unixfs/views.hpp"

namespace dagferry::test {

// Whether the repo gives every block under the root, with the right bytes.
inline bool is_complete_in(repo::Repo& repo, const Cid& root) {
  repo::Reader reader(repo, {.always_verify = true});
  ipld::Walker walker(root, ipld::Query::whole_dag().selector, unixfs::views());
  while (const ipld::Step* step = walker.step()) {
    const Result<storage::Found> found = reader.load(step->cid);
    if (!found || !walker.supply(found->view(), found->size)) return false;
  }
  return true;
}

}  // namespace dagferry::test
