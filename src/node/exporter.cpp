#include "node/exporter.hpp"

#include "base/limits.hpp"
#include "base/text.hpp"
#include "car/writer.hpp"
#include "ipld/dag_cbor.hpp"
#include "net/proof.hpp"
#include "node/access/granted_source.hpp"
#include "node/fetch_plan.hpp"
#include "unixfs/views.hpp"

namespace dagferry::detail {
namespace {

constexpr std::size_t car_batch_bytes = 256 << 10;
constexpr int car_batch_loads = 4096;

Result<ipld::SelectorPtr> selector_for(const Target& target, Scope scope,
                                       std::optional<ByteRange> bytes) {
  const FetchPlan plan = TRY(FetchPlan::make({.target = target, .scope = scope, .bytes = bytes}));
  return ipld::compile_selector(TRY(ipld::dag_cbor::decode(plan.selector)));
}

// The client hears nothing of our files.
Result<storage::Found> load_shared(storage::BlockSource& source, const Cid& cid,
                                   ServedSet& served) {
  auto found = source.find(cid, storage::read_always);
  if (found && *found) return **std::move(found);
  if (!found) served.notify(found.error().message);
  if (!found && found.error().code != ErrorCode::source_changed)
    return fail(ErrorCode::io, "block {} could not be read", cid.to_string());
  return fail(ErrorCode::not_found, "block {} is not here, or is not shared", cid.to_string());
}

}  // namespace

CarExport::CarExport(Core& core, std::unique_ptr<storage::BlockSource> source,
                     const gateway::Query& query, ipld::SelectorPtr selector, const Cid& root)
    : core_(&core),
      source_(std::move(source)),
      with_repeats_(query.with_repeats),
      header_(car::encode_header({&root, 1})),
      seen_(core.repo()),
      walker_(query.target.root, std::move(selector), unixfs::views(),
              {.seen = with_repeats_ ? nullptr : &seen_, .repeats_in_views = true}) {}

Result<bool> CarExport::append_to(Bytes& out) {
  append(out, std::exchange(header_, {}));
  for (int loads = 0; walker_.step() != nullptr; ++loads) {
    if (loads == car_batch_loads || out.size() >= car_batch_bytes) return true;
    if (++idle_loads_ > limits::repeated_loads)
      return fail(ErrorCode::limit, "the DAG repeats itself too often");
    const ipld::Step& step = *walker_.step();
    TRY(step.repeat ? walker_.skip_repeat() : append_block(step, out));
  }
  return false;
}

Result<void> CarExport::append_block(const ipld::Step& step, Bytes& out) {
  // As for Kubo, the same bytes under another CID are a duplicate.
  const bool is_sent =
      !ipld::is_identity(step.cid) && !step.cached &&
      (with_repeats_ || TRY(seen_.add(ipld::SeenKey::of(ipld::seen_block, step.cid.multihash()))));
  const storage::Found block = is_sent || needs_block(step)
                                   ? TRY(load_shared(*source_, step.cid, core_->served()))
                                   : storage::Found();
  if (is_sent) {
    idle_loads_ = 0;
    append(out, car::encode_section_head(step.cid, block.size));
    append(out, block.view());
  }
  return walker_.supply(block.view());
}

Result<ReadScope> Exporter::authorize(const std::string& token) const {
  const std::string self = TRY(core_->network())->peer_id().to_string();
  return core_->served().authorize("", net::prove(token, "", self));
}

Result<ReadScope> Exporter::admit(const std::string& client, const std::string& token) const {
  Result<ReadScope> readable = authorize(token);
  if (!readable) TRY(core_->count_if_refused(client, std::unexpected(readable.error())));
  return readable;
}

bool Exporter::is_public(const ReadScope& readable) const {
  const Result<ReadScope> anyones = authorize("");
  return anyones && (anyones->shares == readable.shares ||
                     std::ranges::includes(*anyones->shares, *readable.shares));
}

// Caches keep what a gateway sends, so it is hashed here too.
std::unique_ptr<storage::BlockSource> Exporter::read_shared(const ReadScope& readable) const {
  return std::make_unique<GrantedSource>(core_->repo(), core_->served(), readable, true);
}

Result<SharedBytes> Exporter::read_block(const ReadScope& readable, const Cid& cid) const {
  return TRY(load_shared(*read_shared(readable), cid, core_->served()))
      .data.value_or(SharedBytes());
}

Result<Cid> Exporter::resolve(const ReadScope& readable, const Target& target) const {
  const auto source = read_shared(readable);
  ipld::Walker walker(target.root, TRY(selector_for(target, Scope::block, {})), unixfs::views());
  Cid last;
  while (const ipld::Step* step = walker.step()) {
    last = step->cid;
    TRY(walker.supply(TRY(load_shared(*source, last, core_->served())).view()));
  }
  if (walker.reach() >= target.path.size()) return last;
  return fail(ErrorCode::not_found, "the path was not found: there is no {}",
              quote(target.path[walker.reach()]));
}

Result<std::unique_ptr<CarExport>> Exporter::export_car(const ReadScope& readable,
                                                        const gateway::Query& query,
                                                        const Cid& root) const {
  ipld::SelectorPtr selector = TRY(selector_for(query.target, query.scope, query.bytes));
  return std::make_unique<CarExport>(*core_, read_shared(readable), query, std::move(selector),
                                     root);
}

std::pair<std::size_t, Instant> Exporter::book(const std::string& client, std::size_t bytes) const {
  const Limits limits = core_->limits();
  const auto network = core_->running_network();
  if (!network || (limits.send_rate == 0 && limits.send_rate_per_peer == 0))
    return {bytes, Instant::min()};
  return network->call([&](Network::Parts& parts, Instant now) {
    const auto booking = parts.engine.send_limiter().book(client, bytes, now);
    return std::pair(booking.bytes, booking.at);
  });
}

}  // namespace dagferry::detail
