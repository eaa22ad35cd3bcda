#include "dagferry/access.hpp"

#include "base/random.hpp"
#include "base/text.hpp"
#include "ipld/multibase.hpp"
#include "net/proof.hpp"
#include "node/access/tickets.hpp"
#include "node/imports.hpp"
#include "node/listener.hpp"
#include "node/relay_client.hpp"
#include "node/serving.hpp"
#include "node/versions/resending.hpp"

namespace dagferry {
namespace {

constexpr std::size_t label_bytes_max = 64;
constexpr std::size_t secret_bytes = 16;
constexpr std::size_t send_tag_bytes = 6;
constexpr std::chrono::milliseconds expiry_max = std::chrono::years(100);
constexpr std::chrono::seconds receipt_timeout{10};
constexpr std::chrono::milliseconds receipt_stop_check_interval{50};

// Labels go into logs, URLs and command lines as they are.
Result<void> check_label(std::string_view label) {
  const auto is_letter_or_digit = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
  };
  const auto fits = [&](char c) {
    return is_letter_or_digit(c) || std::string_view("._@-").contains(c);
  };
  if (!label.empty() && label.size() <= label_bytes_max && is_letter_or_digit(label.front()) &&
      std::ranges::all_of(label, fits))
    return {};
  return fail(ErrorCode::invalid_argument,
              "a label has 1 to {} ASCII letters, digits and '._@-', and starts with a letter or a "
              "digit",
              label_bytes_max);
}

std::string make_secret() {
  std::array<std::uint8_t, secret_bytes> bytes{};
  random_bytes(bytes);
  return multibase::encode_bare(multibase::base58, bytes);
}

GrantInfo info_of(const repo::GrantRecord& grant) {
  return {grant.label,   grant.root,    grant.peer,
          grant.created, grant.expires, grant.has_expired(detail::calendar_time()),
          grant.name};
}

// A symlink goes by the name that the user gave, and "." by that of its folder.
std::string name_of_sent(const AddRequest& source, const repo::ShareRecord& share) {
  if (share.path.empty()) return "";
  std::error_code no_link;
  const bool is_link = std::filesystem::is_symlink(source.path, no_link);
  return (is_link ? source.path : std::filesystem::path(share.path)).filename();
}

}  // namespace

struct detail::SendingState {
  Core* core;
  std::string label;
  Serving serving;
  Ticket ticket;
  Skipped skipped;
  // Null for a stream.
  std::unique_ptr<Resending> resending;
};

const Ticket& Sending::ticket() const { return state_->ticket; }
const Serving& Sending::serving() const { return state_->serving; }
const Skipped& Sending::skipped() const { return state_->skipped; }

Result<std::vector<std::string>> Sending::take_receipts() const {
  std::vector<std::string> peers = state_->core->served().take_receipts(state_->label);
  if (!peers.empty() || state_->core->grants().find(state_->label)) return peers;
  return fail(ErrorCode::cancelled, "the grant {} was revoked", quote(state_->label));
}

Result<void> Sending::finish() const {
  const auto revoked = state_->core->grants().revoke(state_->label);
  if (revoked || revoked.error().code == ErrorCode::not_found) return {};
  return std::unexpected(revoked.error());
}

Result<Granted> Access::grant(const GrantRequest& request, const Watch& watch) const {
  detail::Core& core = detail::Core::of(*node_);
  if (request.root.empty() == request.name.empty())
    return fail(ErrorCode::invalid_argument, "a grant needs either a root or a name");
  TRY(check_label(request.label));
  repo::GrantRecord grant{
      .label = request.label, .root = request.root, .created = detail::calendar_time()};
  if (!request.name.empty()) grant.name = TRY(parse_peer_name(request.name));
  if (request.peer.empty()) {
    grant.secret = make_secret();
  } else {
    grant.peer = TRY(net::PeerId::parse(trim(request.peer))).to_string();
  }
  if (request.expires_in) {
    if (request.expires_in->count() <= 0)
      return fail(ErrorCode::invalid_argument, "the time until it expires must be above zero");
    grant.expires = grant.created + std::min(*request.expires_in, expiry_max);
  }
  // First, so that no grant is stored whose ticket nobody gets.
  Ticket ticket = TRY(detail::make_ticket(core, grant));
  TRY(detail::name_copy(core.repo(), ticket));
  TRY(core.grants().add(grant, watch));
  if (!core.served().empty()) TRY(core.grants().start_timer());
  return Granted{info_of(grant), std::move(ticket), core.served().offers_grant(grant.label)};
}

std::vector<GrantInfo> Access::list() const {
  std::vector<GrantInfo> all;
  std::ranges::transform(detail::Core::of(*node_).grants().grants(), std::back_inserter(all),
                         info_of);
  return all;
}

Result<GrantInfo> Access::revoke(std::string_view label) const {
  return info_of(TRY(detail::Core::of(*node_).grants().revoke(label)));
}

Result<Sending> Access::send(const SendOptions& options, const Watch& watch) const {
  detail::Core& core = detail::Core::of(*node_);
  TRY(detail::Listener::parse(options.listen));
  TRY(detail::RelayClient::parse(options.relays));
  TRY(check_options(options.routing));
  repo::ImportSpec spec = detail::import_spec(options.source, false);
  if (!options.source.name.empty())
    return fail(ErrorCode::invalid_argument, "what is sent has no name; grant the name instead");
  spec.as_file = spec.is_private = true;
  repo::Import imported = TRY(repo::import(core.repo(), spec, watch));
  detail::notify_of_gaps(imported, options.source, watch);
  const Cid root = imported.share.roots.front().cid;
  // No label that a user may choose has a colon.
  const std::string label =
      "send:" +
      to_hex(ByteView(ipld::sha256(as_bytes(imported.share.key.encode()))).first(send_tag_bytes));
  const std::optional<repo::GrantRecord> earlier = core.grants().find(label);
  const repo::GrantRecord grant =
      earlier.value_or(repo::GrantRecord{.label = label,
                                         .root = root,
                                         .secret = make_secret(),
                                         .created = detail::calendar_time(),
                                         .is_of_send = true});
  TRY(earlier ? core.grants().load() : core.grants().add(grant, watch));

  const std::string name = name_of_sent(options.source, imported.share);
  Skipped skipped = imported.skipped;
  const NameVersion first = detail::Resending::version_of(imported);
  spec.path = imported.share.path;
  Serving serving = TRY(detail::serve_grant(core, grant, std::move(imported), options, watch));
  Ticket ticket = TRY(detail::make_ticket(core, grant));
  ticket.file_name = name;
  auto resending = spec.path.empty()
                       ? nullptr
                       : TRY(detail::Resending::start(core, spec, grant, first, options.on_notice));
  return Sending(std::make_shared<const detail::SendingState>(
      detail::SendingState{&core, label, std::move(serving), std::move(ticket), std::move(skipped),
                           std::move(resending)}));
}

Result<void> Access::send_receipt(const Ticket& ticket, const GetRequest& request,
                                  const Watch& watch) const {
  detail::Core& core = detail::Core::of(*node_);
  const auto network = TRY(core.network());
  const std::string self = network->peer_id().to_string();
  const std::string proof = net::prove(ticket.secret, self, ticket.peer);
  if (ticket.peer == self) {
    if (core.served().note_receipt(self, proof)) return {};
    return fail(ErrorCode::not_found, "it is not being sent");
  }
  std::vector<net::Multiaddr> addresses;
  for (const std::string& source : request.sources) {
    const auto address = detail::parse_source(source);
    if (address && address->peer.value_or(net::PeerId()).to_string() == ticket.peer)
      addresses.push_back(*address);
  }
  if (addresses.empty()) return fail(ErrorCode::invalid_argument, "it is not among the sources");

  const auto promise = std::make_shared<std::promise<Result<void>>>();
  std::future<Result<void>> answer = promise->get_future();
  network->post([addresses, proof, promise](detail::Network::Parts& parts, Instant) {
    parts.host.dial(addresses, true,
                    [&parts, proof, promise](Result<net::ConnectionId> connection, Instant) {
                      if (!connection)
                        return promise->set_value(std::unexpected(connection.error()));
                      parts.receipts.send(*connection, proof, [promise](Result<void> sent) {
                        promise->set_value(std::move(sent));
                      });
                    });
  });
  for (Duration waited{}; waited < receipt_timeout; waited += receipt_stop_check_interval) {
    if (answer.wait_for(receipt_stop_check_interval) == std::future_status::ready)
      return answer.get();
    if (watch.stop.stop_requested()) return fail_interrupted();
  }
  return fail(ErrorCode::timeout, "it did not answer within {}", format_duration(receipt_timeout));
}

}  // namespace dagferry
