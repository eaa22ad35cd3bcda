#pragma once

#include "net/host.hpp"
#include "proto/routing/provider_finder.hpp"
#include "transfer/transfer.hpp"

namespace dagferry::proto {

// The search for providers, as a source of one fetch. It gives no blocks. Asked for one, it looks
// for providers of the root and of that block, and has them join the fetch a few at a time. It
// lacks the block once nobody is left to try.
class SearchSource final : public fetch::Source, public std::enable_shared_from_this<SearchSource> {
 public:
  // Adds a source to the transfer: for a gateway's URL, or for a peer's address that has answered.
  using Join = std::function<void(const routing::Provider&, const std::string& address)>;

  // The references must outlive it.
  SearchSource(transfer::Transfer& transfer, net::Host& host, routing::ProviderFinder& finder,
               Join join)
      : transfer_(&transfer), host_(&host), finder_(&finder), join_(std::move(join)) {}

  [[nodiscard]] std::string name() const override { return "the search"; }
  [[nodiscard]] fetch::Capabilities capabilities() const override { return {.searches = true}; }
  [[nodiscard]] fetch::Activity activity() const override { return {}; }
  void connect(Instant /*now*/) override { is_connecting_ = true; }
  void disconnect(const std::optional<Error>& /*stall*/, Instant /*now*/) override;
  void request(const fetch::Request& request, Instant now) override;
  void cancel(RequestId request, Instant now) override;
  std::optional<fetch::Event> poll(Instant now) override;
  [[nodiscard]] Instant poll_timeout() const override;

 private:
  struct Sought {
    RequestId request;
    Cid cid;
    // Null until the root's providers have had their chance, and for the root itself.
    std::unique_ptr<routing::ProviderSearch> search;
  };

  std::unique_ptr<routing::ProviderSearch> search_for(const Cid& cid, Instant now);
  void search_for_root(Instant now);
  [[nodiscard]] bool wants_more() const;
  std::optional<routing::Provider> next_provider();
  void try_provider(routing::Provider provider, Instant now);
  void dial(const routing::Provider& provider, Instant now);
  void handle_dialed(const routing::Provider& provider, std::size_t place,
                     const Result<net::ConnectionId>& result);
  [[nodiscard]] bool is_exhausted(const Sought& sought) const;
  [[nodiscard]] Error explain(const Sought& sought) const;

  transfer::Transfer* transfer_;
  net::Host* host_;
  routing::ProviderFinder* finder_;
  Join join_;
  bool is_connecting_ = false;

  std::unique_ptr<routing::ProviderSearch> root_search_;
  Instant root_search_due_ = never;
  std::optional<Sought> sought_;
  // Blocks in a row for which no provider was found.
  std::size_t fruitless_searches_ = 0;

  std::set<net::PeerId> tried_;
  // When the head start of each recent provider ends, by its place in the order of trying.
  std::map<std::size_t, Instant> head_starts_;
  std::size_t dials_ = 0;
  std::optional<Error> dial_error_;
};

}  // namespace dagferry::proto
