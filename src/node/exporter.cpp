#include "node/exporter.hpp"

#include "base/limits.hpp"
#include "base/text.hpp"
#include "car/writer.hpp"
#include "ipld/dag_cbor.hpp"
#include "net/proof.hpp"
#include "node/fetch_plan.hpp"
#include "repo/reader.hpp"
#include "repo/spilling_set.hpp"
#include "unixfs/views.hpp"

namespace dagferry::detail {
namespace {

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

Result<Grant> Exporter::authorize(const std::string& token) const {
  const std::string self = TRY(core_->network())->peer_id().to_string();
  return core_->served().authorize("", net::prove(token, "", self));
}

Result<Grant> Exporter::admit(const std::string& client, const std::string& token) const {
  Result<Grant> grant = authorize(token);
  if (!grant) TRY(core_->count_if_refused(client, std::unexpected(grant.error())));
  return grant;
}

bool Exporter::is_public(const Grant& grant) const {
  const Result<Grant> anyones = authorize("");
  return anyones && (anyones->shares == grant.shares ||
                     std::ranges::includes(*anyones->shares, *grant.shares));
}

// Caches keep what a gateway sends, so it is hashed here too.
std::unique_ptr<storage::BlockSource> Exporter::read_shared(const Grant& grant) const {
  return std::make_unique<repo::Reader>(core_->repo(), repo::Reader::Options{.only = grant.shares});
}

Result<SharedBytes> Exporter::read_block(const Grant& grant, const Cid& cid) const {
  return TRY(load_shared(*read_shared(grant), cid, core_->served())).data.value_or(SharedBytes());
}

Result<Cid> Exporter::resolve(const Grant& grant, const Target& target) const {
  const auto source = read_shared(grant);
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

Result<void> Exporter::write_car(const Grant& grant, const Selection& selection, const Cid& root,
                                 const Write& write) const {
  const auto source = read_shared(grant);
  repo::SpillingSet seen(core_->repo());
  ipld::Walker walker(selection.target.root,
                      TRY(selector_for(selection.target, selection.scope, selection.bytes)),
                      unixfs::views(), {.seen = selection.with_repeats ? nullptr : &seen});
  TRY(write(car::encode_header({&root, 1})));
  std::uint64_t idle_loads = 0;
  while (const ipld::Step* step = walker.step()) {
    if (++idle_loads > limits::repeated_loads)
      return fail(ErrorCode::limit, "the DAG repeats itself too often");
    if (step->repeat) {
      TRY(walker.skip_repeat());
      continue;
    }
    // As for Kubo, the same bytes under another CID are a duplicate.
    const bool is_sent =
        !ipld::is_identity(step->cid) && !step->cached &&
        (selection.with_repeats ||
         TRY(seen.add(ipld::SeenKey::of(ipld::seen_block, step->cid.multihash()))));
    const storage::Found block = is_sent || needs_block(*step)
                                     ? TRY(load_shared(*source, step->cid, core_->served()))
                                     : storage::Found();
    if (is_sent) {
      idle_loads = 0;
      TRY(write(car::encode_section_head(step->cid, block.size)));
      TRY(write(block.view()));
    }
    TRY(walker.supply(block.view()));
  }
  return {};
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
