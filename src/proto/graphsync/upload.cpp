#include "proto/graphsync/upload.hpp"

#include "base/limits.hpp"
#include "base/numbers.hpp"
#include "ipld/dag_cbor.hpp"
#include "ipld/selector_syntax.hpp"
#include "proto/graphsync/compression.hpp"
#include "proto/graphsync/go_limits.hpp"
#include "unixfs/views.hpp"

namespace dagferry::graphsync {
namespace {

// Keeps a batch short even if it sends next to nothing.
constexpr std::size_t batch_loads_max = 4096;
constexpr std::size_t batch_read_bytes_max = 16 << 20;
constexpr std::uint64_t batch_selector_steps_max = 1 << 18;
// The responder checks a walk's memory between batches.
constexpr std::size_t batch_growth_bytes_max = 1 << 20;
// Three quarters of a power of two, which is when a SeenTable would grow.
constexpr std::size_t seen_capacity = 3 << 14;
// Further changed files are only counted.
constexpr std::size_t changed_files_listed = 16;

}  // namespace

Upload::Upload(Setup setup) : setup_(std::move(setup)), seen_(seen_capacity) {}

void Upload::forget_repeats() { seen_ = ipld::SeenCache(seen_capacity); }

Result<bool> Upload::start() {
  const RequestInfo& request = *setup_.request;
  Extensions all = request.extensions;
  all.merge(setup_.own_extensions);
  TRY(options_.read(all));
  ipld::SelectorPtr selector =
      TRY(ipld::compile_selector(TRY(ipld::dag_cbor::decode(request.selector))));
  const bool is_whole_dag = selector->is_whole_dag();
  ipld::Walker& walker =
      walker_.emplace(request.root, std::move(selector), unixfs::views(),
                      ipld::WalkOptions{.seen = options_.skip_repeats ? &seen_ : nullptr});
  if (!options_.start) return true;

  const std::vector<Cid>& links = options_.start->links;
  if (!links.empty() && setup_.root_only) {
    end(Status::failed_unknown, {Reason::bad_start, "only the channel's own root is served"});
    return false;
  }
  if (!links.empty() && (!is_whole_dag || links.front() != request.root)) {
    end(Status::failed_unknown,
        {Reason::bad_start, "a list of links must start at the root, and select whole DAGs"});
    return false;
  }
  walker.start_at(*options_.start);
  options_.do_not_send_first = 0;
  return true;
}

Upload::Batch Upload::run(const Allowance& allowance) {
  allowance_ = allowance;
  batch_bytes_ = read_bytes_ = 0;
  const std::uint64_t changed_before = changed_.count;
  Result<bool> going = walker_ ? true : start();
  const std::uint64_t steps_before = walker_ ? walker_->selector_steps() : 0;
  const std::size_t memory_before = walker_ ? walker_->memory() : 0;
  for (std::size_t loads = 0; going.value_or(false) && walker_; ++loads) {
    const ipld::Step* step = walker_->step();
    if (step == nullptr) {
      flush(had_missing_ ? Status::completed_partial : Status::completed_full);
      break;
    }
    if (loads == batch_loads_max || read_bytes_ >= batch_read_bytes_max) break;
    if (walker_->selector_steps() >= steps_before + batch_selector_steps_max) break;
    if (walker_->memory() >= memory_before + batch_growth_bytes_max) break;
    if (allowance_.payload_bytes == 0) break;
    going = load_next(*walker_, *step);
  }
  if (!going) end(Status::failed_unknown, Reason::of(going.error()));
  if (writer_.size() > 0) flush(Status::partial_response);
  setup_.source->close_files();
  if (allowance.link_rate)
    batch_.messages =
        compress_messages(std::move(batch_.messages), setup_.id, *allowance.link_rate);
  if (changed_.count > changed_before) batch_.changed = changed_;
  if (walker_ && !is_terminal(batch_.status)) {
    batch_.loads = walker_->covered().loads;
    batch_.walk_bytes = walker_->memory();
    batch_.path = walker_->path();
  }
  return std::exchange(batch_, {});
}

Result<bool> Upload::load_next(ipld::Walker& walker, const ipld::Step& step) {
  const std::size_t used = batch_bytes_ + writer_.size();
  if (used > 0 &&
      used + 2 * ResponseWriter::overhead_bytes_max + step.cid.bytes().size() > allowance_.bytes) {
    return false;
  }
  if (step.replayed) {
    if (const auto passed = retrace(walker, step); !passed) {
      end(Status::failed_unknown, {Reason::bad_start, passed.error().message});
      return false;
    }
    return true;
  }
  if (setup_.link_budget != 0 && entries_ >= setup_.link_budget) {
    return fail(ErrorCode::limit, "the request passed its budget of {} links", setup_.link_budget);
  }
  if (!step.repeat) return load_block(walker, step);
  ++entries_;
  make_room(0);
  writer_.add_entry(step.cid, Action::skipped);
  TRY(walker.skip_repeat());
  return true;
}

Result<void> Upload::retrace(ipld::Walker& walker, const ipld::Step& step) {
  bool changed = false;
  const auto found = TRY(find(step.cid, storage::read_always, changed));
  return found ? walker.supply(found->view()) : walker.skip_missing();
}

Result<bool> Upload::load_block(ipld::Walker& walker, const ipld::Step& step) {
  BlockInfo block{.cid = step.cid, .index = saturating_add(walker.covered().loads, 1)};
  const bool repeated = TRY(was_sent(step));
  const bool sending = !repeated && !step.cached && block.index > options_.do_not_send_first &&
                       !options_.do_not_send.contains(step.cid);
  const std::size_t used = batch_bytes_ + writer_.size();
  const std::size_t overhead = 2 * (ResponseWriter::overhead_bytes_max + step.cid.bytes().size());
  std::size_t read_up_to = needs_block(step) ? storage::read_always : storage::read_never;
  if (sending) {
    read_up_to = used == 0 && allowance_.may_exceed
                     ? storage::read_always
                     : allowance_.bytes - std::min(allowance_.bytes, used + overhead);
  }

  bool changed = false;
  const auto found = TRY(find(step.cid, read_up_to, changed));
  if (!found) return report_missing(walker, step, changed);
  if (step.cached) {
    TRY(walker.supply(found->view()));
    return true;
  }
  if (sending && found->size > limits::block_bytes) {
    return fail(ErrorCode::limit, "block {} has {} bytes, too many for a message",
                step.cid.to_string(), found->size);
  }
  if (sending && !found->data) {
    batch_.wanted_bytes = found->size + overhead;
    return false;
  }
  repeats_in_a_row_ = repeated ? repeats_in_a_row_ + 1 : 0;
  if (repeats_in_a_row_ > limits::repeated_loads) {
    return fail(ErrorCode::limit, "the DAG repeats itself too often to walk without {}",
                extension::skip_repeats);
  }

  ++entries_;
  block.size = found->size;
  block.wire_bytes = sending ? found->size : 0;
  make_room(block.wire_bytes);
  writer_.add_entry(step.cid, Action::present);
  if (sending) writer_.add_block(step.cid, found->data.value_or(SharedBytes()));
  message_.payload_bytes += block.wire_bytes;
  allowance_.payload_bytes -= std::min(allowance_.payload_bytes, block.wire_bytes);
  if (allowance_.record_blocks) message_.blocks.push_back(block);
  if (tracks_blocks(step))
    TRY(seen_.insert(ipld::SeenKey::of(ipld::seen_block, step.cid.bytes()), {}));
  TRY(walker.supply(found->view(), found->size));
  return consult_policy(block);
}

// When repeats of whole subtrees are skipped, those of single blocks need no record of their own.
bool Upload::tracks_blocks(const ipld::Step& step) const {
  return !options_.skip_repeats || !step.selector || !step.selector->is_whole_dag();
}

Result<bool> Upload::was_sent(const ipld::Step& step) {
  if (!tracks_blocks(step)) return false;
  return TRY(seen_.find(ipld::SeenKey::of(ipld::seen_block, step.cid.bytes()))).has_value();
}

Result<std::optional<storage::Found>> Upload::find(const Cid& cid, std::size_t read_up_to,
                                                   bool& changed) {
  auto found = setup_.source->find(cid, read_up_to);
  if (found && *found) read_bytes_ += (*found)->view().size();
  if (found || found.error().code == ErrorCode::unsupported) return found;
  // The error names our own files, which are not the peer's business.
  setup_.on_source_error(found.error());
  changed = found.error().code == ErrorCode::source_changed;
  if (changed) {
    last_change_ = found.error().message;
    return std::nullopt;
  }
  if (found.error().code == ErrorCode::unavailable)
    return fail(ErrorCode::busy, "its storage is unavailable");
  batch_.reason = Reason::of(found.error());
  return fail(ErrorCode::io, "block {} could not be read at the source", cid.to_string());
}

Result<bool> Upload::report_missing(ipld::Walker& walker, const ipld::Step& step, bool changed) {
  ++entries_;
  had_missing_ = true;
  make_room(0);
  writer_.add_entry(step.cid, Action::missing);
  if (changed) {
    Reason::of({ErrorCode::source_changed, "the source file changed after it was shared"})
        .add_to(extensions_);
    std::vector<MissingLink>& links = changed_.links;
    if (links.size() < changed_files_listed &&
        (links.empty() || links.back().reason != last_change_))
      links.push_back({step.cid, walker.path(), last_change_});
    ++changed_.count;
  }
  if (step.depth == 0) {
    flush(Status::failed_not_found);
    return false;
  }
  // A reason is about the last entry of its response.
  if (changed) flush(Status::partial_response);
  TRY(walker.skip_missing());
  return true;
}

Result<bool> Upload::consult_policy(const BlockInfo& block) {
  if (!setup_.policy) return true;
  Verdict verdict = setup_.policy->on_block_queued(*setup_.request, block);
  TRY(check_sendable(verdict.extensions));
  extensions_ = std::move(verdict.extensions);
  if (verdict.action == Verdict::Action::end) {
    end(Status::cancelled, Reason::of({ErrorCode::peer_failed, verdict.reason}));
    return false;
  }
  const bool pausing = verdict.action == Verdict::Action::pause;
  if (pausing || !extensions_.empty()) flush(pausing ? Status::paused : Status::partial_response);
  return !pausing;
}

void Upload::make_room(std::size_t bytes) {
  if (writer_.size() > 0 && writer_.size() + bytes > go::message_bytes_target) {
    flush(Status::partial_response);
  }
}

void Upload::flush(Status status) {
  message_.has_extensions = !extensions_.empty();
  message_.frame = writer_.finish(setup_.id, status, std::exchange(extensions_, {}));
  message_.status = batch_.status = status;
  if (walker_) message_.covered = walker_->covered();
  batch_bytes_ += message_.frame.size;
  batch_.messages.push_back(std::exchange(message_, {}));
}

void Upload::end(Status status, const Reason& reason) {
  reason.add_to(extensions_);
  // A read error has already set a reason that names the file, for our own side.
  if (!batch_.reason) batch_.reason = reason;
  flush(status);
}

}  // namespace dagferry::graphsync
