#include "proto/datatransfer/outbound_push.hpp"

#include "proto/datatransfer/vouchers.hpp"
#include "unixfs/views.hpp"

namespace dagferry::datatransfer {
namespace {

// Serves nothing unless the path leads from the channel's root to the request's.
class PathCheckedSource final : public storage::BlockSource {
 public:
  PathCheckedSource(std::unique_ptr<storage::BlockSource> source, Cid top,
                    std::vector<std::uint32_t> path, Cid root)
      : source_(std::move(source)),
        top_(std::move(top)),
        path_(std::move(path)),
        root_(std::move(root)) {}

  void close_files() override { source_->close_files(); }

 private:
  Result<std::optional<storage::Found>> find_stored(const Cid& cid,
                                                    std::size_t read_up_to) override {
    is_checked_ = is_checked_ || follow_path().value_or(Cid()) == root_;
    if (is_checked_) return source_->find(cid, read_up_to);
    return fail(ErrorCode::rejected, "a request for {} does not lie where it says in the push",
                root_.to_string());
  }

  Result<Cid> follow_path() {
    ipld::Walker walker(top_, ipld::Query::whole_dag().selector, unixfs::views());
    walker.start_at(ipld::Cursor{.link_indexes = path_});
    while (walker.step()->replayed)
      TRY(walker.supply(TRY(source_->load(walker.step()->cid)).view()));
    return walker.step()->cid;
  }

  std::unique_ptr<storage::BlockSource> source_;
  Cid top_;
  std::vector<std::uint32_t> path_;
  Cid root_;
  bool is_checked_ = false;
};

}  // namespace

bool OutboundPush::on_connected(Instant now) {
  transfer_->supervisor().handle_connected(0, now);
  return true;
}

void OutboundPush::disconnect(const std::optional<Error>& stall, Instant now) {
  hang_up(stall, now);
  if (stall) dismiss(graphsync::Status::cancelled, *stall, now);
}

void OutboundPush::advance(Instant now) {
  // A receiver that is still taking blocks is not done, whatever it says.
  if (record_.peer_complete && (root_ == 0 || first_status().payload_bytes == 0))
    return transfer_->complete(now);
  if (record_.finalizing && !record_.data_done && root_ == 0) transfer_->note_data_done(now);
  OutboundChannel::advance(now);
  apply_limits(now);
  const TransferInfo& info = record_.info;
  if (stage_ != Stage::unsent || is_ending() || !transfer_->supervisor().is_up(0) ||
      !transfer_->has_slot() || !prepare_wire(info.root, info.selector))
    return;
  Message opening = begin_opening(info.root, info.selector, !wire_is_fresh_, now);
  transfer_->supervisor().watch(0, now);
  transfer_->touch();
  post(std::move(opening),
       while_alive([this, serial = openings_](const Result<void>& delivered, Instant at) {
         if (delivered || serial != openings_ || stage_ != Stage::sent) return;
         fail_attempt(fail("cannot open the push", delivered.error()).error(),
                      delivered.error().code != ErrorCode::unsupported, at);
       }));
}

void OutboundPush::note_request(net::ConnectionId connection, Instant now) {
  const bool is_new = connection != connection_ || !transfer_->supervisor().is_up(0);
  set_connection(connection);
  stage_ = Stage::answered;
  step_at_ = never;
  ++openings_;
  if (is_new) on_connected(now);
  transfer_->touch();
}

void OutboundPush::handle_request(RequestId request, const graphsync::RequestReceived& received,
                                  const Message& message, Instant now) {
  if (!take_root(request, received, now)) return;
  note_request(received.connection, now);
  handle_message(received.connection, message, now);
  if (is_ending()) return;
  transfer_->note_acceptance(now);
  admit(request, {.source = make_source()}, now);
}

void OutboundPush::handle_part(RequestId request, const graphsync::RequestReceived& received,
                               const Message& message, Instant now) {
  if (!offers_subrequests(record_.info.vouchers.front()))
    return Channel::handle_part(request, received, message, now);
  take_part(request);
  note_request(received.connection, now);
  transfer_->note_acceptance(now);
  admit(request,
        {.source = std::make_unique<PathCheckedSource>(
             make_source(), record_.info.root, received.subrequest.path, received.info->root)},
        now);
}

std::unique_ptr<storage::BlockSource> OutboundPush::make_source() const {
  if (transfer_->store) return std::make_unique<storage::ApplicationStore>(transfer_->store);
  return context_->config.make_push_source();
}

void OutboundPush::on_root_sent(bool is_partial, Instant now) {
  record_.partial = is_partial;
  transfer_->note_data_done(now);
  note(TransferEvent::finish_transfer, now);
  await_completion(now);
}

void OutboundPush::on_partial(const graphsync::Reason& reason, Instant now) {
  transfer_->skipped = reason.skipped;
  OutboundChannel::on_partial(reason, now);
}

// Go fails on a partial response, and says nothing.
void OutboundPush::on_completion_overdue(Instant now) {
  record_.partial ? OutboundChannel::on_partial({}, now) : drop_opening(now);
}

std::optional<WaitingOn> OutboundPush::awaited() const {
  const std::optional<WaitingOn> opening = waiting_on_opening();
  return opening || stage_ != Stage::unsent ? opening : WaitingOn::connection;
}

}  // namespace dagferry::datatransfer
