#pragma once

#include "net/http_client.hpp"
#include "proto/bitswap/peer_source.hpp"
#include "proto/datatransfer/service.hpp"
#include "proto/routing/provider_finder.hpp"

namespace dagferry::proto {

// This is where an address, or a provider that was found, becomes a kind of source.
class SourceFactory {
 public:
  // The references must outlive it, and it must outlive the transfers. `http` is called when a
  // gateway is first needed.
  SourceFactory(net::Host& host, datatransfer::Service& channels, bitswap::Client& bitswap,
                std::function<net::HttpClient&()> http, JobQueue run)
      : host_(&host),
        channels_(&channels),
        bitswap_(&bitswap),
        http_(std::move(http)),
        run_(std::move(run)) {}

  // For the transfers that search. It must outlive them.
  void set_finder(routing::ProviderFinder& finder) { finder_ = &finder; }
  // Gives a transfer the channels and the sources that its record calls for.
  Result<void> add_remotes(transfer::Transfer& transfer);

 private:
  using Options = fetch::SourceSet::Options;

  Result<void> add_gateway(transfer::Transfer& transfer, const std::string& url, Options options,
                           bool public_only = false);
  Result<void> add_provider(transfer::Transfer& transfer, const routing::Provider& provider,
                            const std::string& address);
  std::shared_ptr<fetch::Source> make_bitswap(const transfer::Transfer& transfer,
                                              const transfer::SourceAddresses& addresses,
                                              bool is_fallback = false);
  // For a peer that is asked over GraphSync first.
  Options with_fallback(transfer::Transfer& transfer, const transfer::SourceAddresses& addresses,
                        Options options = {});

  net::Host* host_;
  datatransfer::Service* channels_;
  bitswap::Client* bitswap_;
  std::function<net::HttpClient&()> http_;
  JobQueue run_;
  routing::ProviderFinder* finder_ = nullptr;
};

}  // namespace dagferry::proto
