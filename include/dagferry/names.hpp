// Names, which point to the newest version of a file or a folder. Node::add() and Node::serve()
// publish them, and Node::get() takes one as its target.
#pragma once

#include "dagferry/name_version.hpp"
#include "dagferry/node.hpp"

namespace dagferry {

struct FollowOptions {
  // Hears of each update that was tried, on the caller's thread. One that did not complete is
  // tried again.
  std::function<void(const NameVersion&, const Outcome&)> on_update;
  // An update looks only at the entries that the source has changed. This often, and at the start,
  // the whole copy is checked.
  std::chrono::milliseconds check_interval = std::chrono::minutes(15);
};

// The node must outlive this object. Safe to use from any thread, but not from a Policy or a
// Validator.
class Names {
 public:
  explicit Names(Node& node) : node_(&node) {}

  // The versions that the repo retains, by name and then newest first.
  [[nodiscard]] Result<std::vector<NameVersion>> list() const;
  // The same from the peers among the request's sources, as far as they let us read them. A
  // peer's failure is only a notice if others list some.
  [[nodiscard]] Result<std::vector<NameVersion>> list_remote(const GetRequest& request,
                                                             const Watch& watch = {}) const;
  // The newest version of the target's name that any peer among the sources has. Without sources,
  // the repo's own.
  [[nodiscard]] Result<NameVersion> resolve(const GetRequest& request,
                                            const Watch& watch = {}) const;
  // Forgets a name's versions, and the sequence numbers that copies of it have reached. Fails with
  // `not_found` if there is neither.
  [[nodiscard]] Result<void> remove(std::string_view name, const Watch& watch = {}) const;

  // Updates the request's destination to each new version of its name, and returns once
  // `watch.stop` is set. It waits for sources that have gone away. It fails if access is refused,
  // if the first attempt finds no such name, or if the request is invalid.
  [[nodiscard]] Result<void> follow(const GetRequest& request, const FollowOptions& options,
                                    const Watch& watch) const;

 private:
  Node* node_;
};

}  // namespace dagferry
