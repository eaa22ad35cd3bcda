// The initiator's part in a fetch by errands, from its one peer or from several sources.
#include "transfer/initiator.hpp"

namespace dagferry::transfer {

// They are plain requests, so a fetch that must have a channel runs none.
bool Initiator::may_run_errands() const {
  return record_.wanted_protocol == Protocol::automatic ||
         record_.wanted_protocol == Protocol::graphsync;
}

bool Initiator::has_several_sources() const {
  const std::vector<SourceAddresses> groups = group_sources(record_.addresses);
  return may_run_errands() && !groups.empty() &&
         (groups.size() > 1 || is_gateway_url(groups.front().front()));
}

void Initiator::begin_fetch(graphsync::Requester::Setup setup, Instant now) {
  is_offline_ = false;
  const bool has_sources = has_several_sources();
  if (has_sources) {
    setup.download.errands = graphsync::Errands::always;
    setup.source_count = group_sources(record_.addresses).size();
  } else if (may_run_errands() && !setup.download.wanted.start) {
    setup.download.errands = graphsync::Errands::if_overlap;
  }
  // An earlier run had other sources.
  if (!has_sources && record_.info.protocol == Protocol::http)
    record_.info.protocol = Protocol::graphsync;
  end_sources(now);
  shares_.clear();
  start_download(std::move(setup), graphsync::no_allowance_limit, now);
  if (!has_sources) return;

  leave_channel();
  set_connection(std::nullopt);
  const auto on_trouble = [this](const std::string& what, Instant at) {
    note(TransferEvent::receive_data_error, at, what);
    record_.info.error = Error{ErrorCode::disconnected, what};
    for (const Attendant& attendant : attendants_) attendant.on_notice(what);
  };
  const auto on_restart = [this](Instant at) {
    count_restart();
    note(TransferEvent::restart, at);
  };
  sources_ =
      std::make_shared<Sources>(*services_, record_, request_, first_dial_is_final_,
                                Sources::Listener{[this] { touch(); }, on_trouble, on_restart});
}

void Initiator::leave_channel() {
  if (!record_.wire_spent) tell_of_end(std::nullopt);
  record_.wire_spent = true;
  const bool is_all_http = std::ranges::all_of(record_.addresses, is_gateway_url);
  record_.info.protocol = is_all_http ? Protocol::http : Protocol::graphsync;
  record_.info.vouchers.clear();
}

void Initiator::attach_peer(Instant now) {
  never_asked_ = false;
  if (attach_source({record_.credential_for(peer_.to_string())}, now)) stage_ = Stage::answered;
}

void Initiator::advance_sources(Instant now) {
  if (record_.user_paused) slot_ = nullptr;
  graphsync::RequestStatus standing = standing_;
  standing.wants_sources = standing.wants_sources && !record_.user_paused && has_slot();
  step_at_ = sources_->advance(standing, now);
  never_asked_ = never_asked_ && !standing.wants_sources;
  const std::optional<Error> failure = sources_->failure();
  if (!failure || is_offline_ || try_offline(*failure, now)) return;
  if (!sources_->has_refusing_peer() || record_.wanted_protocol != Protocol::automatic)
    return fail_with(*failure, now, false);

  // The first peer to connect is then asked alone, under a channel.
  end_sources(now);
  shares_.clear();
  services_->engine.requester().stream_instead(request_, now);
  record_.info.protocol = Protocol::data_transfer;
  record_.started = false;
  renew_wire();
  abandon_attempt(now);
}

void Initiator::end_sources(Instant now) {
  if (!sources_) return;
  sources_->release_rates(now);
  shares_ = sources_->shares();
  sources_ = nullptr;
}

void Initiator::handle_download_ended(const std::vector<SourceShare>& given, Instant now) {
  const bool had_sources = sources_ != nullptr;
  end_sources(now);
  for (std::size_t at = 0; had_sources && at < given.size(); ++at) {
    shares_.at(at).blocks = given[at].blocks;
    shares_.at(at).bytes = given[at].bytes;
  }
  if (!had_sources && journaled_)
    shares_ = {{record_.info.peer, given.front().blocks, given.front().bytes}};
}

}  // namespace dagferry::transfer
