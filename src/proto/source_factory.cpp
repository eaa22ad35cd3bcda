#include "proto/source_factory.hpp"

#include "proto/gateway/client.hpp"
#include "proto/search_source.hpp"

namespace dagferry::proto {

Result<void> SourceFactory::add_remotes(transfer::Transfer& transfer) {
  transfer::Record& record = transfer.record();
  if (record.is_local()) return {};
  const std::vector<transfer::SourceAddresses> sources = transfer::group_sources(record.addresses);
  const auto gateways = std::ranges::count_if(record.addresses, transfer::is_gateway_url);
  const Protocol wanted = record.wanted_protocol;
  const bool is_bitswap = wanted == Protocol::bitswap;
  // A transfer that must have a channel has one, with whichever of its peers answers first.
  const bool may_share =
      record.info.is_pull && (wanted == Protocol::automatic || wanted == Protocol::graphsync);
  if (gateways == 0 && !is_bitswap && !record.search && (sources.size() <= 1 || !may_share)) {
    // The peer of an earlier run may have been another.
    if (record.info.protocol == Protocol::bitswap || record.info.protocol == Protocol::automatic)
      record.info.protocol = Protocol::data_transfer;
    return channels_->add_channel(transfer, with_fallback(transfer, record.addresses));
  }

  record.info.protocol = is_bitswap ? wanted : Protocol::graphsync;
  if (std::cmp_equal(gateways, record.addresses.size())) record.info.protocol = Protocol::http;
  // What the channel of an earlier run said no longer holds.
  record.info.vouchers.clear();
  record.peer_complete = record.finalizing = record.peer_paused = false;
  for (const transfer::SourceAddresses& addresses : sources) {
    if (transfer::is_gateway_url(addresses.front())) {
      TRY(add_gateway(transfer, addresses.front(), {}));
    } else if (is_bitswap) {
      TRY(transfer.add_source(make_bitswap(transfer, addresses)));
    } else {
      TRY(channels_->add_source(transfer, addresses, with_fallback(transfer, addresses)));
    }
  }
  if (!record.search) return {};
  record.info.protocol = wanted;
  return transfer.add_source(std::make_shared<SearchSource>(
      transfer, *host_, *finder_,
      [this, &transfer](const routing::Provider& provider, const std::string& address) {
        // A provider that cannot be used is passed over.
        std::ignore = add_provider(transfer, provider, address);
      }));
}

// A credential is only ever for a source that the user named.
Result<void> SourceFactory::add_gateway(transfer::Transfer& transfer, const std::string& url,
                                        Options options, bool public_only) {
  const transfer::Record& record = transfer.record();
  const gateway::Endpoint endpoint{
      url, options.is_found ? "" : record.credential_for(transfer::name_of_source(url)),
      record.ca_file, public_only};
  return transfer.add_source(TRY(gateway::open_source(http_(), run_, endpoint)),
                             std::move(options));
}

Result<void> SourceFactory::add_provider(transfer::Transfer& transfer,
                                         const routing::Provider& provider,
                                         const std::string& address) {
  const transfer::Record& record = transfer.record();
  const Options found{.is_found = true};
  if (std::ranges::count(record.addresses, transfer::name_of_source(address),
                         transfer::name_of_source) > 0)
    return {};
  if (transfer::is_gateway_url(address))
    return add_gateway(transfer, address, found, provider.public_only);
  const bool is_automatic = record.wanted_protocol == Protocol::automatic;
  if (is_automatic ? provider.bitswap : record.wanted_protocol == Protocol::bitswap)
    return transfer.add_source(make_bitswap(transfer, {address}), found);
  return channels_->add_source(transfer, {address}, with_fallback(transfer, {address}, found));
}

std::shared_ptr<fetch::Source> SourceFactory::make_bitswap(
    const transfer::Transfer& transfer, const transfer::SourceAddresses& addresses,
    bool is_fallback) {
  bitswap::PeerSource::Options options{.dial = {.urgent = transfer.has_caller()},
                                       .transfer = transfer.id(),
                                       .is_fallback = is_fallback};
  for (const std::string& text : addresses) {
    if (auto address = net::Multiaddr::parse(text))
      options.addresses.push_back(*std::move(address));
  }
  return std::make_shared<bitswap::PeerSource>(*bitswap_, std::move(options));
}

// A refusal of GraphSync comes as soon as the peer's identify message does. So nothing is lost by
// asking at once, and a peer that speaks it is spared a round trip.
SourceFactory::Options SourceFactory::with_fallback(transfer::Transfer& transfer,
                                                    const transfer::SourceAddresses& addresses,
                                                    Options options) {
  if (transfer.record().wanted_protocol != Protocol::automatic) return options;
  options.fallback = [this, &transfer, addresses] {
    if (transfer::Record& record = transfer.record(); transfer.channel() != nullptr) {
      record.info.protocol = Protocol::bitswap;
      record.info.vouchers.clear();
      record.wire_scope.clear();
      transfer.save();
    }
    return make_bitswap(transfer, addresses, true);
  };
  return options;
}

}  // namespace dagferry::proto
