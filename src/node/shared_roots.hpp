// What the repo has, and who may fetch it.
#pragma once

#include "dagferry/access.hpp"
#include "node/core.hpp"

namespace dagferry::detail {

// The roots of these shares, and then those that were fetched.
Result<std::vector<Root>> list_roots(repo::Repo& repo,
                                     const std::vector<repo::ShareRecord>& shares);

// What users grant and remove as one: a name, or a root without one.
struct SharedRoot {
  // "@NAME", or the CID.
  std::string subject;
  // A name's versions, newest first, or else the root at each of its paths.
  std::vector<Root> roots;
  // It was added as the DAG inside a CAR.
  bool is_car = false;
};

// Newest first. It reads only the catalog, so it does not notice a file that has changed.
Result<std::vector<SharedRoot>> list_shared_roots(repo::Repo& repo);

struct Audience {
  // Who may fetch it without a grant, if anyone may.
  std::optional<AccessRules> rules;
  // Those callers can ask for it by its name, and not only by its CID.
  bool has_name = false;
  // Each with whether it lets its holders fetch now.
  std::vector<std::pair<GrantInfo, bool>> grants;
};

// As the node serves at the moment when this is made.
class Audiences {
 public:
  explicit Audiences(Node& node);
  Result<Audience> of(const Root& root) const;

 private:
  Core* core_;
  std::vector<std::pair<AccessRules, repo::Shares>> offers_;
  std::vector<GrantInfo> grants_;
};

}  // namespace dagferry::detail
