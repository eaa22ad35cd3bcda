// A sender's hold on the requests for parts of its DAG, by which a receiver that has an earlier
// version asks for the changes. They count, pause and end as the channel's own request does.
#include "base/numbers.hpp"
#include "ipld/selector_syntax.hpp"
#include "transfer/channel.hpp"
#include "unixfs/views.hpp"

namespace dagferry::transfer {
namespace {

// Serves nothing unless the path leads from the channel's root to the request's.
class PlacedSource final : public storage::BlockSource {
 public:
  PlacedSource(std::unique_ptr<storage::BlockSource> source, Cid top,
               std::vector<std::uint32_t> path, Cid root)
      : source_(std::move(source)),
        top_(std::move(top)),
        path_(std::move(path)),
        root_(std::move(root)) {}

  void close_files() override { source_->close_files(); }

 private:
  Result<std::optional<storage::Found>> find_stored(const Cid& cid,
                                                    std::size_t read_up_to) override {
    is_placed_ = is_placed_ || follow_path().value_or(Cid()) == root_;
    if (is_placed_) return source_->find(cid, read_up_to);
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
  bool is_placed_ = false;
};

}  // namespace

void Channel::take_subrequest(RequestId request, const graphsync::RequestReceived& asked,
                              std::unique_ptr<storage::BlockSource> source, Instant now) {
  set_connection(asked.connection);
  trouble_.reset();
  record_.data_done = false;
  subrequests_[request] = {};
  services_->directory.by_request[request] = id();
  services_->engine.responder().admit(
      request,
      {.source = std::make_unique<PlacedSource>(std::move(source), record_.info.root,
                                                asked.subrequest.path, asked.info->root),
       .paused = record_.user_paused},
      now);
}

void Channel::handle_subrequest_notice(const graphsync::Notice& notice, Instant now) {
  const auto* served = std::get_if<graphsync::ResponseEnded>(&notice.body);
  const auto standing = served != nullptr ? served->last : services_->engine.status(notice.request);
  if (standing && !record_.is_ending())
    count_subrequest(subrequests_.at(notice.request), *standing, now);
  if (served == nullptr) return;
  // Their paths start at the subrequest's root, but the reasons name the files.
  Missing changed = served->changed;
  for (MissingLink& link : changed.links) link.path.clear();
  note_changed_files(changed);
  subrequests_.erase(notice.request);
  services_->directory.by_request.erase(notice.request);
  if (served->error && !trouble_ && !record_.is_ending())
    trouble_ = fail("cannot send to the peer", *served->error).error();
}

void Channel::count_subrequest(Progress& counted, const graphsync::RequestStatus& standing,
                               Instant now) {
  const Progress before = std::exchange(counted, standing.progress);
  TransferInfo& info = record_.info;
  const std::uint64_t traffic = counted.wire_bytes - before.wire_bytes;
  info.progress.wire_bytes += traffic;
  wire_bytes_before_ += traffic;
  if (counted.blocks <= before.blocks) return;

  const std::uint64_t bytes = counted.bytes - before.bytes;
  info.transferred_bytes += bytes;
  transferred_before_ += bytes;
  // A peer that asks for the same again and again gets no further, and so runs into the deadline.
  const std::uint64_t total = info.progress.total_bytes.value_or(0);
  if (info.progress.bytes >= total) return;
  info.progress.bytes =
      std::min(total, saturating_add(info.progress.bytes, std::max<std::uint64_t>(bytes, 1)));
  info.progress.blocks = std::min(
      record_.total_blocks, saturating_add(info.progress.blocks, counted.blocks - before.blocks));
  if (!std::exchange(record_.started, true)) note(TransferEvent::transfer_initiated, now);
  note_progress();
  renew_deadline(now);
  save_lazily(now);
}

void Channel::steer_requests(Verdict::Action action, Instant now) {
  services_->engine.steer(request_, {action}, now);
  for (const auto& [request, counted] : subrequests_)
    services_->engine.steer(request, {action}, now);
}

void Channel::dismiss_subrequests(graphsync::Status status, const graphsync::Reason& reason,
                                  Instant now) {
  for (const auto& [request, counted] : std::exchange(subrequests_, {})) {
    services_->directory.by_request.erase(request);
    services_->engine.responder().dismiss(request, status, reason, {}, now);
  }
}

}  // namespace dagferry::transfer
