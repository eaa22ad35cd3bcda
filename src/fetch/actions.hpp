// What passes between a Fetch, on its worker, and the SourceSet, on the loop.
#pragma once

#include "dagferry/policy.hpp"
#include "fetch/source.hpp"

namespace dagferry::fetch {

// A source's place in its set.
using SourceId = std::size_t;

struct SourceState {
  enum class Link : std::uint8_t { down, up, gone };

  Link link = Link::down;
  Capabilities capabilities;
  // It has failed since it last gave a block.
  bool has_failed = false;
  // It was found and not named, and has yet to answer. Nothing is to depend on it alone.
  bool is_on_trial = false;

  [[nodiscard]] bool is_up() const { return link == Link::up; }
  [[nodiscard]] bool is_gone() const { return link == Link::gone; }
  // It can be given work.
  [[nodiscard]] bool is_ready() const { return is_up() && !is_on_trial && !capabilities.searches; }
  // It may give blocks, now or later.
  [[nodiscard]] bool is_usable() const { return !is_gone() && !capabilities.searches; }
  bool operator==(const SourceState&) const = default;
};

using SourceStates = std::vector<SourceState>;

// What a fetch wants done, and what it has to tell, since its last slice of work.
struct Actions {
  struct Cancel {
    RequestId request;
    // See Source::finish().
    bool is_finished = false;
  };

  std::vector<std::pair<SourceId, Request>> requests;
  std::vector<Cancel> cancels;
  std::vector<std::pair<RequestId, std::vector<LinkChoice>>> link_choices;
  // Sources that have broken the protocol, and are not to be used again.
  std::vector<std::pair<SourceId, Error>> faults;
  // The new blocks that each source gave.
  std::vector<SourceShare> shares;
  // Only while blocks are recorded.
  std::vector<BlockInfo> received;
};

// Gathers the Actions of each slice, beside the sources' states as that slice knows them.
class ActionQueue {
 public:
  void begin_slice(SourceStates sources, bool records_blocks) {
    sources_ = std::move(sources);
    records_blocks_ = records_blocks;
    actions_.shares.resize(sources_.size());
  }
  Actions take() { return std::exchange(actions_, {}); }

  [[nodiscard]] const SourceStates& sources() const { return sources_; }
  [[nodiscard]] bool has_search() const {
    return std::ranges::any_of(sources_, [](const auto& one) { return one.capabilities.searches; });
  }
  // Of all the new blocks so far.
  [[nodiscard]] std::uint64_t payload_bytes() const { return payload_bytes_; }

  RequestId request(SourceId source, Request request) {
    request.id = ++last_request_;
    actions_.requests.emplace_back(source, std::move(request));
    return last_request_;
  }
  void cancel(RequestId request, bool is_finished = false) {
    actions_.cancels.push_back({request, is_finished});
  }
  void choose_links(RequestId request, std::vector<LinkChoice> choices) {
    if (!choices.empty()) actions_.link_choices.emplace_back(request, std::move(choices));
  }
  void report_fault(SourceId source, Error error) {
    sources_[source].link = SourceState::Link::down;
    actions_.faults.emplace_back(source, std::move(error));
  }
  void count_new_block(SourceId source, std::size_t size) {
    ++actions_.shares[source].blocks;
    actions_.shares[source].bytes += size;
    payload_bytes_ += size;
  }
  // `index` is its place in a stream. The blocks of parts are numbered as they come.
  void record_block(const Cid& cid, std::size_t size, std::optional<std::uint64_t> index = {}) {
    if (records_blocks_)
      actions_.received.push_back({cid, index ? *index : ++last_index_, size, size});
  }

 private:
  SourceStates sources_;
  Actions actions_;
  bool records_blocks_ = false;
  RequestId last_request_ = 0;
  std::uint64_t last_index_ = 0;
  std::uint64_t payload_bytes_ = 0;
};

inline Error bad_block_error(const Cid& cid) {
  return make_error(ErrorCode::corrupt,
                    "the peer sent no bytes for block {}, or bytes that do not match its hash",
                    cid.to_string());
}

}  // namespace dagferry::fetch
