#pragma once

#include "fetch/actions.hpp"
#include "fetch/attribute_download.hpp"
#include "storage/destination.hpp"

namespace dagferry::fetch {

// Gets the modes and dates of a tree for a destination. All sources are asked at once, and the
// first that has them gives them. Only an answer counts as having none: a request that breaks off
// is made again.
class AttributeFetch {
 public:
  // The references must outlive it. With `may_hold_others`, an earlier version may be here.
  AttributeFetch(Cid tree, std::vector<std::string> path, storage::Destination& destination,
                 bool may_hold_others, std::uint64_t bytes_max, ActionQueue& actions);

  // Asks the sources that have yet to answer. A peer whose application decides on requests refuses
  // until it has accepted one for the root, so a refusal is final only once we have the root.
  void dispatch(bool has_root);
  // Both ignore the events of other requests. The first returns the attribute DAG's root, once that
  // is whole in the store.
  Result<std::optional<Cid>> take(const AttributeBytes& event);
  void take(const Ended& event);
  void cancel();

  // No source is left that may have them.
  [[nodiscard]] bool is_exhausted() const;
  // Some source has said that it has them.
  [[nodiscard]] bool were_found() const { return were_found_; }

 private:
  enum class Answer : std::uint8_t { unknown, refused_so_far, none };

  struct Source {
    Answer answer = Answer::unknown;
    // Zero while none is open.
    RequestId request = 0;
    bool refusal_is_final = false;
  };

  Cid tree_;
  // It changes only when a download begins, which cancels the other requests.
  Attributes request_;
  storage::Destination* destination_;
  std::uint64_t bytes_max_;
  ActionQueue* actions_;
  std::vector<Source> sources_;
  // Of the one request that is left open once a source has begun to give them.
  std::optional<AttributeDownload> download_;
  bool were_found_ = false;
};

}  // namespace dagferry::fetch
