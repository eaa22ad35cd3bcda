// The Requester's part in getting a download the modes and dates that it waits for.
#include "proto/graphsync/requester.hpp"

namespace dagferry::graphsync {

void Requester::take_attribute_news(Transfer& transfer, Download::AttributeNews news, Instant now) {
  const RequestId id = transfer.id();
  transfer.held_root = news.root;
  if (!news.are_wanted) return attributes_.end(id);
  if (news.request)
    attributes_.begin(id, *std::move(news.request),
                      transfer.streams_instead ? 1 : transfer.sources.size());
  if (news.root != RootPlace::absent) attributes_.note_root_is_here(id, now);
  if (!news.fault) return attributes_.send_choices(id, news.choices);
  if (const auto source = attributes_.reject_input(id, now))
    set_back_for_attributes(transfer, *source, *std::move(news.fault), now);
}

void Requester::on_attribute_input(RequestId id, std::size_t wire_bytes, Instant now) {
  Transfer& transfer = transfers_.at(id);
  transfer.received_bytes += wire_bytes;
  reconcile(transfer, now);
}

void Requester::on_attribute_failure(RequestId id, SourceId source, Error error, Instant now) {
  Transfer& transfer = transfers_.at(id);
  set_back_for_attributes(transfer, source,
                          fail("cannot get the modes and dates of the files", error).error(), now);
  reconcile(transfer, now);
}

void Requester::set_back_for_attributes(Transfer& transfer, SourceId source, Error error,
                                        Instant now) {
  drop_source(transfer, source, now);
  if (transfer.leg) close_leg(transfer, std::nullopt, now);
  transfer.runnable = true;
  notices_->push({transfer.id(), Setback{.error = std::move(error), .source = source}});
}

void Requester::go_offline(RequestId id, Error why, Instant now) {
  Transfer& transfer = transfers_.at(id);
  attributes_.end(id);
  transfer.input.offline = std::move(why);
  transfer.runnable = true;
  reconcile(transfer, now);
}

bool Requester::awaits_attributes(const Transfer& transfer) const {
  return transfer.held_root != RootPlace::absent && attributes_.is_open(transfer.id());
}

// A download that holds its root asks for no leg, whose connection would have served.
bool Requester::wants_sources(const Transfer& transfer) const {
  if (transfer.wants_sources) return true;
  if (!awaits_attributes(transfer) || transfer.leg || transfer.pause != Pause::none) return false;
  return transfer.sources.front().state.link == SourceState::Link::up ||
         !attributes_.is_offered(transfer.id(), 0);
}

}  // namespace dagferry::graphsync
