#include "fetch/source_set.hpp"

#include "base/limits.hpp"

namespace dagferry::fetch {
namespace {

// A source drops requests as it finds out its peer's protocol and limits. It may drop so many in a
// row, and besides those twice as many as it has had open at once.
constexpr std::size_t fruitless_drops_max = 8;

}  // namespace

Result<void> SourceSet::add(std::shared_ptr<Source> source, Options options,
                            std::uint32_t attempts) {
  SourceId id = 0;
  while (id < sources_.size() && !is_vacant(id)) ++id;
  if (id == limits::sources)
    return fail(ErrorCode::limit, "a fetch may have {} sources", limits::sources);
  if (id == sources_.size()) {
    supervisor_->add(*source, attempts);
    sources_.emplace_back();
  }
  put(id, std::move(source), std::move(options));
  return {};
}

bool SourceSet::is_vacant(SourceId id) const {
  return sources_[id].is_on_trial() && supervisor_->is_gone(id);
}

void SourceSet::put(SourceId id, std::shared_ptr<Source> source, Options options) {
  Entry& entry = sources_[id];
  if (entry.source) {
    end_requests_of(id);
    replaced_.push_back(std::move(entry.source));
    supervisor_->replace(id, *source);
  }
  if (options.is_found) supervisor_->make_expendable(id);
  source->wake = wake_;
  const bool is_search = source->capabilities().searches;
  entry = {std::move(source), std::move(options), is_search};
  wake_();
}

void SourceSet::clear() {
  supervisor_->clear();
  sources_.clear();
}

void SourceSet::set_rate(std::uint64_t rate) {
  if (std::exchange(rate_, rate) == rate) return;
  bucket_ = {};
  paid_at_ = never;
}

bool SourceSet::poll(Instant now) {
  const std::size_t ready_before = ready_.size();
  std::size_t sharing = 0;
  for (SourceId id = 0; id < sources_.size(); ++id)
    sharing += supervisor_->is_up(id) && !is_search(id) && !sources_[id].is_on_trial() ? 1U : 0U;
  const std::uint64_t rate_each =
      rate_ == 0 ? 0 : std::max<std::uint64_t>(rate_ / std::max(sharing, 1UZ), 1);
  bool has_news = false;
  for (SourceId id = 0; id < sources_.size(); ++id) {
    // The supervisor may have disconnected it.
    if (!supervisor_->is_up(id)) end_requests_of(id);
    sources_[id].source->set_pace(is_paused_ ? 0 : rate_each, has_reader_, now);
    while (std::optional<Event> event = sources_[id].source->poll(now)) {
      has_news = true;
      handle(id, *std::move(event), now);
    }
  }
  pace(now);
  return has_news || ready_.size() > ready_before;
}

Instant SourceSet::poll_timeout() const {
  Instant due = paid_at_;
  for (const Entry& entry : sources_) due = std::min(due, entry.source->poll_timeout());
  return due;
}

void SourceSet::handle(SourceId id, Event event, Instant now) {
  const auto open = [this](RequestId request) {
    const auto found = requests_.find(request);
    return found == requests_.end() ? nullptr : &found->second;
  };
  Entry& entry = sources_[id];
  if (const auto* blocks = std::get_if<Blocks>(&event)) {
    received_bytes_ += blocks->wire_bytes;
    const OpenRequest* request = open(blocks->request);
    if (request == nullptr || blocks->entries.empty()) return;
    has_answered_ = entry.has_answered = true;
    has_data_ = has_data_ || !request->is_probe;
    entry.drops_left = std::max(entry.drops_left, fruitless_drops_max + 2 * entry.requests);
    paced_.push_back(std::move(event));
  } else if (const auto* ended = std::get_if<Ended>(&event)) {
    if (open(ended->request) == nullptr) return;
    end(*ended);
    entry.has_answered = entry.has_answered || ended->how != Ended::How::dropped;
    if (ended->how != Ended::How::dropped || is_paused_ || entry.drops_left-- > 0) return;
    entry.source->disconnect(std::nullopt, now);
    handle_failed(id, {{ErrorCode::peer_failed, "the peer drops every request"}});
  } else if (const auto* bytes = std::get_if<AttributeBytes>(&event)) {
    received_bytes_ += bytes->bytes.size();
    if (open(bytes->request) != nullptr) ready_.push_back(std::move(event));
  } else if (const auto* paused = std::get_if<Paused>(&event)) {
    if (OpenRequest* request = open(paused->request)) request->is_paused = is_paused_;
  } else if (auto* failed = std::get_if<Failed>(&event)) {
    handle_failed(id, std::move(*failed));
  } else if (std::holds_alternative<Connected>(event)) {
    supervisor_->handle_connected(id, now);
    entry.drops_left = fruitless_drops_max;
    entry.has_unseen_failure = entry.has_seen_failure = false;
  } else if (is_attached_) {
    paced_.push_back(std::move(event));
  }
}

void SourceSet::handle_failed(SourceId id, Failed failure) {
  Entry& entry = sources_[id];
  if (failure.error.code == ErrorCode::unsupported && entry.options.fallback)
    return put(id, entry.options.fallback(), {entry.options.is_found});
  entry.has_unseen_failure = is_attached_ && (supervisor_->is_up(id) || entry.has_unseen_failure);
  supervisor_->handle_failed(id, std::move(failure), entry.has_unseen_failure);
  end_requests_of(id);
  // The fetch is to see the failure even if it changes no state that the fetch knows.
  if (entry.has_unseen_failure) paced_.emplace_back(Failed{});
}

void SourceSet::end(Ended ended) {
  const auto request = requests_.extract(ended.request);
  --sources_[request.mapped().source].requests;
  if (request.mapped().is_urgent) {
    ready_.emplace_back(std::move(ended));
  } else {
    paced_.emplace_back(std::move(ended));
  }
}

void SourceSet::end_requests_of(SourceId id) {
  for (auto next = requests_.begin(); sources_[id].requests > 0;) {
    const auto& [request, open] = *next++;
    if (open.source == id) end({request, Ended::How::dropped});
  }
}

// Blocks are paid for before they are used, but the time that they took to arrive counts.
void SourceSet::pace(Instant now) {
  for (; !paced_.empty(); paced_.pop_front()) {
    const auto* blocks = std::get_if<Blocks>(&paced_.front());
    if (blocks != nullptr && rate_ != 0 && !is_paused_) {
      const std::chrono::nanoseconds cost(blocks->wire_bytes * std::nano::den / rate_);
      if (paid_at_ == never) paid_at_ = bucket_.book(blocks->wire_bytes, rate_, now - cost);
      if (paid_at_ > now) return;
    }
    paid_at_ = never;
    ready_.push_back(std::move(paced_.front()));
  }
}

void SourceSet::attach(bool has_reader) {
  is_attached_ = true;
  has_reader_ = has_reader;
  has_answered_ = has_data_ = false;
  received_bytes_ = 0;
  for (Entry& entry : sources_) {
    entry.share = {};
    entry.traffic_before = entry.source->traffic();
  }
}

void SourceSet::detach(Instant now) {
  drop_requests(now);
  is_attached_ = is_paused_ = false;
  paced_.clear();
  paid_at_ = never;
  take_input();
  release(0, true);
}

SourceStates SourceSet::states() const {
  using enum SourceState::Link;
  // With every source gone, the transfer fails. Its blocks must not count as missing meanwhile.
  const bool has_failed = supervisor_->failure().has_value();
  SourceStates states;
  states.reserve(sources_.size());
  for (SourceId id = 0; id < sources_.size(); ++id) {
    SourceState::Link link = is_admitted_ && supervisor_->is_up(id) ? up : down;
    if (supervisor_->is_gone(id) && !has_failed) link = gone;
    const Entry& entry = sources_[id];
    states.push_back({link, entry.source->capabilities(), supervisor_->last_error(id).has_value(),
                      entry.is_on_trial()});
    if (entry.options.is_found) states.back().capabilities.attributes = false;
  }
  return states;
}

std::pair<SourceStates, std::vector<Event>> SourceSet::take_input() {
  for (Event& event : ready_) {
    if (auto* blocks = std::get_if<Blocks>(&event))
      blocks_memory_.push_back(std::move(blocks->memory));
    if (auto* response = std::get_if<Response>(&event))
      other_memory_.push_back(std::move(response->memory));
    if (auto* bytes = std::get_if<AttributeBytes>(&event))
      other_memory_.push_back(std::move(bytes->memory));
  }
  for (Entry& entry : sources_) {
    if (paced_.empty() || sources_.size() > 1)
      entry.has_seen_failure |= std::exchange(entry.has_unseen_failure, false);
  }
  states_ = states();
  return {states_, std::exchange(ready_, {})};
}

void SourceSet::release(std::size_t buffered, bool is_blocked) {
  while (blocks_memory_.size() > buffered) blocks_memory_.pop_front();
  other_memory_.clear();
  for (SourceId id = 0; is_blocked && id < sources_.size(); ++id) {
    if (std::exchange(sources_[id].has_seen_failure, false)) supervisor_->confirm_failure(id);
  }
}

void SourceSet::apply(Actions actions, const std::shared_ptr<const RequestInfo>& info,
                      Instant now) {
  for (SourceId id = 0; id < actions.shares.size(); ++id) {
    sources_[id].share.blocks += actions.shares[id].blocks;
    sources_[id].share.bytes += actions.shares[id].bytes;
    if (actions.shares[id].blocks > 0) supervisor_->note_progress(id);
  }
  for (const auto& [request, choices] : actions.link_choices) {
    if (const auto open = requests_.find(request); open != requests_.end())
      sources_[open->second.source].source->choose_links(request, choices);
  }
  for (const auto& [request, is_finished] : actions.cancels) {
    const auto open = requests_.extract(request);
    if (!open) continue;
    Entry& entry = sources_[open.mapped().source];
    --entry.requests;
    is_finished ? entry.source->finish(request, now) : entry.source->cancel(request, now);
  }
  for (auto& [id, error] : actions.faults) {
    sources_[id].source->disconnect(std::nullopt, now);
    supervisor_->handle_failed(id, {std::move(error), false});
    end_requests_of(id);
  }
  std::ranges::sort(actions.cancels, {}, &Actions::Cancel::request);
  for (auto& [id, request] : actions.requests) {
    if (std::ranges::binary_search(actions.cancels, request.id, {}, &Actions::Cancel::request))
      continue;
    // Time without requests is not saved up for a burst.
    if (requests_.empty() && paced_.empty()) bucket_.book(0, rate_, now);
    Entry& entry = sources_[id];
    requests_[request.id] = {id, request.is_probe,
                             std::holds_alternative<Attributes>(request.shape)};
    if (++entry.requests > 1) entry.drops_left = std::max(entry.drops_left, 2 * entry.requests);
    if (is_paused_ || !supervisor_->is_up(id)) {
      end({request.id, Ended::How::dropped});
      continue;
    }
    request.info = info;
    entry.source->request(request, now);
    supervisor_->watch(id, now);
  }
}

Result<void> SourceSet::send_extensions(const Extensions& extensions, Instant now) {
  for (const Entry& entry : sources_) TRY(entry.source->send_extensions(extensions, now));
  return {};
}

void SourceSet::set_paused(bool paused, Instant now) {
  if (std::exchange(is_paused_, paused) == paused) return;
  for (auto next = requests_.begin(); next != requests_.end();) {
    auto& [request, open] = *next++;
    Source& source = *sources_[open.source].source;
    open.is_paused = false;
    if (source.set_paused(request, paused, now)) continue;
    source.cancel(request, now);
    end({request, Ended::How::dropped});
  }
  pace(now);
}

void SourceSet::drop_requests(Instant now) {
  for (const auto& [request, open] : requests_) sources_[open.source].source->cancel(request, now);
  for (SourceId id = 0; id < sources_.size(); ++id) end_requests_of(id);
  pace(now);
}

bool SourceSet::is_pausing() const {
  return is_paused_ &&
         std::ranges::any_of(requests_, [](const auto& one) { return !one.second.is_paused; });
}

bool SourceSet::is_searching() const {
  return std::ranges::any_of(sources_,
                             [](const Entry& one) { return one.is_search && one.requests > 0; });
}

SourceSet::Census SourceSet::census() const {
  Census census{.room = limits::sources - sources_.size()};
  for (SourceId id = 0; id < sources_.size(); ++id) {
    const Entry& entry = sources_[id];
    if (!entry.options.is_found) continue;
    if (is_vacant(id)) {
      ++census.room;
    } else if (entry.is_on_trial()) {
      ++census.on_trial;
    } else if (supervisor_->is_up(id)) {
      ++census.answering;
    } else if (!supervisor_->is_gone(id)) {
      ++census.down;
    }
    if (const std::optional<Error>& error = supervisor_->last_error(id))
      census.last_error = fail(entry.source->name(), *error).error();
  }
  return census;
}

Traffic SourceSet::traffic() const {
  Traffic sum{.received_bytes = received_bytes_};
  for (const Entry& entry : sources_) {
    const Traffic traffic = entry.source->traffic();
    sum.queued_bytes += traffic.queued_bytes - entry.traffic_before.queued_bytes;
    sum.sent_bytes += traffic.sent_bytes - entry.traffic_before.sent_bytes;
  }
  return sum;
}

std::vector<SourceShare> SourceSet::shares() const {
  std::vector<SourceShare> shares;
  for (SourceId id = 0; id < sources_.size(); ++id) {
    const Entry& entry = sources_[id];
    if (entry.is_search || (entry.options.is_found && entry.share.blocks == 0)) continue;
    shares.push_back(
        {entry.source->name(), entry.share.blocks, entry.share.bytes,
         supervisor_->options.names_remotes ? supervisor_->last_error(id) : std::nullopt});
  }
  return shares;
}

}  // namespace dagferry::fetch
