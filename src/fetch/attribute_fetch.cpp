#include "fetch/attribute_fetch.hpp"

namespace dagferry::fetch {

AttributeFetch::AttributeFetch(Cid tree, std::vector<std::string> path,
                               storage::Destination& destination, bool may_hold_others,
                               std::uint64_t bytes_max, ActionQueue& actions)
    : tree_(std::move(tree)),
      request_{std::move(path), {LinkChoice::send_rest}},
      destination_(&destination),
      bytes_max_(bytes_max),
      actions_(&actions) {
  if (!may_hold_others) return;
  // The top folder of another tree nearly always has other dates.
  const bool holds_tree =
      destination.store().find(tree_, storage::read_never).value_or(std::nullopt).has_value();
  request_.choices.assign(holds_tree ? 1 : 2, LinkChoice::send);
}

void AttributeFetch::dispatch(bool has_root) {
  const SourceStates& states = actions_->sources();
  sources_.resize(states.size());
  for (SourceId id = 0; id < states.size() && !download_; ++id) {
    Source& source = sources_[id];
    if (!states[id].is_up() || !states[id].capabilities.attributes || source.request != 0 ||
        source.answer == Answer::none || (source.answer == Answer::refused_so_far && !has_root))
      continue;
    source.refusal_is_final = has_root;
    source.request = actions_->request(id, {.root = tree_, .shape = request_});
  }
}

Result<std::optional<Cid>> AttributeFetch::take(const AttributeBytes& event) {
  const auto source = std::ranges::find(sources_, event.request, &Source::request);
  if (source == sources_.end()) return std::nullopt;
  if (!download_) {
    source->request = 0;
    cancel();
    source->request = event.request;
    download_.emplace(tree_, request_, destination_->store(), destination_->make_set(), bytes_max_);
    if (destination_->is_incremental()) download_->trust_held_blocks();
    were_found_ = true;
    // If this answer breaks off, it leaves blocks that need not come again.
    request_.choices = {LinkChoice::send};
  }
  std::vector<LinkChoice> choices;
  const Result<void> taken = download_->take(event.bytes, choices);
  if (taken) {
    actions_->choose_links(event.request, std::move(choices));
    return download_->root();
  }
  const auto error = fail("cannot get the modes and dates of the files", taken.error());
  if (error.error().code != ErrorCode::corrupt) return error;
  cancel();
  actions_->report_fault(static_cast<SourceId>(source - sources_.begin()), error.error());
  return std::nullopt;
}

void AttributeFetch::take(const Ended& event) {
  const auto source = std::ranges::find(sources_, event.request, &Source::request);
  if (source == sources_.end()) return;
  source->request = 0;
  download_.reset();
  if (event.how == Ended::How::dropped) return;
  const bool is_refusal = event.why_missing && event.why_missing->code == ErrorCode::rejected;
  source->answer = is_refusal && !source->refusal_is_final ? Answer::refused_so_far : Answer::none;
}

void AttributeFetch::cancel() {
  for (Source& source : sources_) {
    if (source.request != 0) actions_->cancel(std::exchange(source.request, 0));
  }
  download_.reset();
}

// A source that keeps failing is not waited for once another has answered that there are none.
bool AttributeFetch::is_exhausted() const {
  const SourceStates& states = actions_->sources();
  const bool were_denied =
      !were_found_ && std::ranges::count(sources_, Answer::none, &Source::answer) > 0;
  for (SourceId id = 0; id < states.size(); ++id) {
    const SourceState& state = states[id];
    const bool is_ruled_out = state.is_gone() || !state.capabilities.attributes ||
                              (id < sources_.size() && sources_[id].answer == Answer::none) ||
                              (were_denied && state.has_failed && !state.is_up());
    if (!is_ruled_out) return false;
  }
  return true;
}

}  // namespace dagferry::fetch
