#include "proto/graphsync/attribute_server.hpp"

#include "base/limits.hpp"
#include "ipld/dag_cbor.hpp"
#include "unixfs/selectors.hpp"

namespace dagferry::graphsync {
namespace {

// Leaves workers for the blocks themselves.
constexpr std::size_t attribute_jobs_max = 2;
constexpr std::size_t attribute_unsent_bytes_max = 64 << 10;
// When all streams together hold more than this, one that grows past the ordinary size is reset.
constexpr std::size_t attribute_memory_max = 256 << 20;
constexpr std::size_t ordinary_stream_memory = 16 << 10;

}  // namespace

Result<void> AttributeServer::Work::begin(const Config& config) {
  auto found = config.find_attributes(peer, request);
  if (found ? !*found : found.error().code == ErrorCode::rejected) {
    output.push_back(std::to_underlying(found ? AttributeStatus::none : AttributeStatus::refused));
    return {};
  }
  output.push_back(std::to_underlying(AttributeStatus::found));
  upload.emplace(*TRY(std::move(found))).add_choices(request.choices);
  return {};
}

void AttributeServer::Work::run(const Config& config, std::span<const LinkChoice> choices) {
  Result<void> worked = upload ? Result<void>() : begin(config);
  if (upload) {
    upload->add_choices(choices);
    worked = upload->run(output);
  }
  is_done = !worked || !upload || upload->is_done();
  if (worked) return;
  config.on_source_error(fail("cannot send modes and dates", worked.error()).error());
  // A block of length zero tells the peer that we cannot read the attributes.
  output.push_back(0);
}

void AttributeServer::on_accepted(net::StreamRef ref, Instant now) {
  streams_[ref] = {host_->connection(ref.connection)->peer()};
  deadlines_.set(ref, now + attribute_stream_timeout);
}

void AttributeServer::on_data(net::StreamRef ref, ByteView data, Instant now) {
  host_->release_credit(ref, data.size(), now);
  const auto found = streams_.find(ref);
  if (found == streams_.end()) return;
  Stream& stream = found->second;
  const bool had_request = stream.work != nullptr;
  if (!read(stream, data)) return reset(ref);
  if (had_request || !stream.work) return reconcile(ref);

  const bool is_allowed = may_ask(stream.peer, stream.work->request);
  stream.is_runnable = true;
  if (is_allowed && config_->find_attributes) return reconcile(ref);
  const auto status = is_allowed ? AttributeStatus::none : AttributeStatus::refused;
  stream.work->output = {std::to_underlying(status)};
  stream.work->is_done = true;
  finish_job(ref, now);
}

Result<void> AttributeServer::read(Stream& stream, ByteView data) {
  if (!stream.work) {
    auto request = TRY(stream.reader.read(data));
    if (!request) return {};
    stream.work = std::make_shared<Work>(stream.peer.to_string(), *std::move(request));
  }
  for (const std::uint8_t choice : data) stream.choices.push_back(LinkChoice{choice});
  return {};
}

// The node's own rules are applied where the attributes are looked up.
bool AttributeServer::may_ask(const net::PeerId& peer, const AttributeRequest& request) const {
  if (request.channel) return is_pushing_ && is_pushing_(peer, *request.channel, request.root);
  if (!config_->policy) return true;
  const auto was_admitted = [&](std::span<const std::string> path, ipld::Value at_target) {
    const auto query = unixfs::path_query(path, std::move(at_target));
    return query && was_admitted_(peer, request.root, ipld::dag_cbor::encode(query->syntax));
  };
  // An update, or a fetch from several sources, asks for the root's block alone.
  return was_admitted(request.path, ipld::Query::whole_dag().syntax) ||
         was_admitted(request.path, unixfs::entity_selector(std::nullopt)) ||
         was_admitted({}, ipld::Query::one_block().syntax);
}

void AttributeServer::on_sent(net::StreamRef ref, std::size_t bytes, Instant now) {
  const auto found = streams_.find(ref);
  if (found == streams_.end()) return;
  found->second.unsent -= bytes;
  deadlines_.set(ref, now + attribute_stream_timeout);
  reconcile(ref);
}

void AttributeServer::reconcile(net::StreamRef ref) {
  Stream& stream = streams_.at(ref);
  const std::size_t memory = stream.unsent + stream.choices.size() + stream.upload_memory;
  const std::size_t before = std::exchange(stream.counted_memory, memory);
  memory_ = memory_ - before + memory;
  if (stream.choices.size() > limits::attribute_links ||
      (memory_ > attribute_memory_max && memory > std::max(before, ordinary_stream_memory)))
    return reset(ref);
  if (stream.is_busy || stream.unsent >= attribute_unsent_bytes_max ||
      (!stream.is_runnable && stream.choices.empty()))
    return;
  stream.is_busy = true;
  waiting_.insert(ref);
  start_jobs();
}

void AttributeServer::start_jobs() {
  for (; jobs_ < attribute_jobs_max && !waiting_.empty(); ++jobs_) {
    const auto next = waiting_.upper_bound(last_started_);
    last_started_ = waiting_.extract(next == waiting_.end() ? waiting_.begin() : next).value();
    Stream& stream = streams_.at(last_started_);
    config_->run({[config = config_, work = stream.work,
                   choices = std::exchange(stream.choices, {})] { work->run(*config, choices); },
                  [this, ref = last_started_](Instant now) {
                    --jobs_;
                    if (streams_.contains(ref)) finish_job(ref, now);
                    start_jobs();
                  }});
  }
}

void AttributeServer::finish_job(net::StreamRef ref, Instant now) {
  Stream& stream = streams_.at(ref);
  Work& work = *stream.work;
  stream.unsent += work.output.size();
  if (!work.output.empty()) stream.unwritten.emplace_back(std::exchange(work.output, {}));
  write_allowed(ref, now);
  // The stream stays until the peer ends it, so that what it has not taken is still bounded.
  stream.is_busy = work.is_done;
  if (work.is_done) work.upload.reset();
  stream.is_runnable = work.upload && work.upload->is_runnable();
  stream.upload_memory = work.upload ? work.upload->memory() : 0;
  reconcile(ref);
}

void AttributeServer::write_allowed(net::StreamRef ref, Instant now) {
  Stream& stream = streams_.at(ref);
  limited_.set(ref, never);
  while (!stream.unwritten.empty()) {
    SharedBytes& piece = stream.unwritten.front();
    if (stream.booked.bytes == 0)
      stream.booked = sending_->book(stream.peer.to_string(), piece.size(), now);
    if (stream.booked.at > now) return limited_.set(ref, stream.booked.at);
    const std::size_t bytes = std::exchange(stream.booked.bytes, 0);
    host_->write(ref, piece.share(piece.view().first(bytes)));
    piece.remove_prefix(bytes);
    if (piece.size() == 0) stream.unwritten.pop_front();
  }
}

void AttributeServer::revoke(const Gate& test) {
  std::vector<net::StreamRef> revoked;
  for (const auto& [ref, stream] : streams_) {
    const Work* work = stream.work.get();
    if (work != nullptr && !work->request.channel && !test(work->peer, work->request.proof))
      revoked.push_back(ref);
  }
  for (const net::StreamRef ref : revoked) reset(ref);
}

void AttributeServer::handle_timeout(Instant now) {
  while (const auto ref = limited_.pop_due(now)) write_allowed(*ref, now);
  while (const auto ref = deadlines_.pop_due(now)) reset(*ref);
}

void AttributeServer::reset(net::StreamRef ref) {
  host_->reset_stream(ref);
  const auto removed = streams_.extract(ref);
  if (!removed) return;
  const Stream& stream = removed.mapped();
  memory_ -= stream.counted_memory;
  sending_->refund(stream.peer.to_string(), stream.booked.bytes);
  limited_.set(ref, never);
  deadlines_.set(ref, never);
  waiting_.erase(ref);
}

}  // namespace dagferry::graphsync
