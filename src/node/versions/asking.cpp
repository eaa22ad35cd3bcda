#include "node/versions/asking.hpp"

#include <condition_variable>

#include "base/text.hpp"
#include "net/proof.hpp"
#include "node/addresses.hpp"

namespace dagferry::detail {
namespace {

// Once one peer has named a version, how long the others may take to name a newer one.
constexpr Duration other_answers_patience = std::chrono::seconds(2);

using AddressesByPeer = std::map<std::string, std::vector<net::Multiaddr>>;

Result<AddressesByPeer> peers_among(Core& core, const GetRequest& request) {
  AddressesByPeer peers;
  for (const std::string& source : TRY(expand_fleet_names(request.sources))) {
    if (is_gateway(source)) continue;
    net::Multiaddr address = TRY(parse_source(source));
    const net::PeerId peer = address.peer.value_or(net::PeerId());
    if (peer != TRY(core.identity().peer_id()))
      peers[peer.to_string()].push_back(std::move(address));
  }
  if (peers.size() > limits::sources)
    return fail(ErrorCode::invalid_argument, "a fetch may have {} sources", limits::sources);
  if (peers.empty() && std::ranges::any_of(request.sources, is_gateway)) {
    return fail(ErrorCode::invalid_argument,
                "a gateway has no names; give the address of a peer with --from");
  }
  return peers;
}

struct NameAnswers {
  std::vector<NameVersion> versions;
  std::size_t awaited = 0;
  // A refusal only if no peer had other trouble, which may pass.
  std::optional<Error> error;

  [[nodiscard]] const NameVersion* newest() const {
    const auto found = std::ranges::max_element(versions, {}, &NameVersion::sequence);
    return found == versions.end() ? nullptr : &*found;
  }
};

// One question to several peers. What is still open when it is destroyed is withdrawn.
class NameInquiry {
 public:
  explicit NameInquiry(std::shared_ptr<Network> network) : network_(std::move(network)) {}
  NameInquiry(const NameInquiry&) = delete;
  NameInquiry& operator=(const NameInquiry&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory throws here.
  ~NameInquiry() {
    network_->call([this](Network::Parts& parts, Instant) {
      for (const names::Client::Id id : ids_) parts.name_client.cancel(id);
    });
  }

  Result<void> ask(const AddressesByPeer& peers, const std::string& token,
                   names::Question question) {
    if (!token.empty()) TRY(check_token(token));
    answers_.awaited = peers.size();
    network_->call([&](Network::Parts& parts, Instant) {
      for (const auto& [peer, addresses] : peers) {
        if (!token.empty())
          question.proof = net::prove(token, network_->peer_id().to_string(), peer);
        ids_.push_back(
            parts.name_client.ask(addresses, question, std::bind_front(&NameInquiry::take, this)));
      }
    });
    return {};
  }

  // Returns once all have answered, once one has named a higher number than `after`, or else at the
  // deadline.
  Result<NameAnswers> wait(std::uint64_t after, Instant deadline, const std::stop_token& stop) {
    const auto is_enough = [&] {
      const NameVersion* newest = answers_.newest();
      return answers_.awaited == 0 || (newest != nullptr && newest->sequence > after);
    };
    std::unique_lock lock(mutex_);
    if (deadline == never) {
      changed_.wait(lock, stop, is_enough);
    } else {
      changed_.wait_until(lock, stop, deadline, is_enough);
    }
    if (stop.stop_requested()) return fail_interrupted();
    return answers_;
  }

 private:
  void take(Result<std::vector<NameVersion>> answer) {
    const std::scoped_lock lock(mutex_);
    --answers_.awaited;
    if (answer) {
      std::ranges::move(*answer, std::back_inserter(answers_.versions));
    } else if (!answers_.error || answers_.error->code == ErrorCode::rejected) {
      answers_.error = answer.error();
    }
    changed_.notify_all();
  }

  std::shared_ptr<Network> network_;
  std::vector<names::Client::Id> ids_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  NameAnswers answers_;
};

Result<NameVersion> newest_among(const NameAnswers& answers, std::string_view name) {
  if (const NameVersion* newest = answers.newest()) return *newest;
  if (answers.error) return fail(fmt::format("cannot look up @{}", name), *answers.error);
  return fail(ErrorCode::not_found, "the source has no @{}, or does not share it with us", name);
}

}  // namespace

Result<bool> has_peer_sources(Core& core, const GetRequest& request) {
  const Result<AddressesByPeer> peers = peers_among(core, request);
  // A follower must wait for a fleet whose DNS name does not resolve at this moment.
  if (!peers && peers.error().code == ErrorCode::unreachable) return true;
  return !TRY(peers).empty();
}

Result<std::vector<NameVersion>> ask_for_versions(Core& core, const GetRequest& request,
                                                  const Watch& watch) {
  const AddressesByPeer peers = TRY(peers_among(core, request));
  NameInquiry inquiry(TRY(core.network()));
  TRY(inquiry.ask(peers, request.token, {}));
  NameAnswers answers = TRY(inquiry.wait(UINT64_MAX, never, watch.stop));
  // An empty list would say that there are no names, yet the peer that failed may have some.
  if (answers.error && answers.versions.empty())
    return fail("cannot list the names", *answers.error);
  if (answers.error && watch.on_notice)
    watch.on_notice("the list lacks a source's answer: " + answers.error->message);
  return std::move(answers.versions);
}

Result<NameVersion> ask_for_newest(Core& core, const GetRequest& request, std::string_view name,
                                   const std::stop_token& stop) {
  const std::string checked = TRY(parse_peer_name(name));
  const AddressesByPeer peers = TRY(peers_among(core, request));
  if (peers.empty()) {
    const auto share = TRY(core.repo().catalog().find_share(repo::ShareKey::name(checked)));
    if (share && !share->roots.empty()) return versions_of(*share).front();
    return fail(ErrorCode::not_found,
                "@{} is not a name of this repo; for a peer's name, give its address with --from",
                checked);
  }
  NameInquiry inquiry(TRY(core.network()));
  TRY(inquiry.ask(peers, request.token, {.name = checked}));
  TRY(inquiry.wait(0, never, stop));
  const Instant deadline = std::chrono::steady_clock::now() + other_answers_patience;
  return newest_among(TRY(inquiry.wait(UINT64_MAX, deadline, stop)), checked);
}

Result<std::optional<NameVersion>> await_newer(Core& core, const GetRequest& request,
                                               std::string_view name, std::uint64_t after,
                                               Instant deadline, const std::stop_token& stop) {
  const AddressesByPeer peers = TRY(peers_among(core, request));
  NameInquiry inquiry(TRY(core.network()));
  TRY(inquiry.ask(peers, request.token, {.name = std::string(name), .after = after}));
  const NameAnswers answers = TRY(inquiry.wait(after, deadline, stop));
  if (answers.awaited > 0 && answers.versions.empty()) return std::nullopt;
  return TRY(newest_among(answers, name));
}

}  // namespace dagferry::detail
