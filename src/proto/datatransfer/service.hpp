#pragma once

#include "proto/datatransfer/channel.hpp"
#include "transfer/addresses.hpp"
#include "transfer/manager.hpp"

namespace dagferry::datatransfer {

// Filecoin data-transfer on one host. It gives transfers their channels, routes the peers' messages
// and requests to those, and makes a transfer of each opening that it admits.
class Service {
 public:
  // The references must outlive it, and it must outlive the manager's transfers.
  Service(const Config& config, net::Host& host, graphsync::Engine& engine,
          transfer::Manager& manager);
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

  // For the peer that the transfer's record names.
  Result<void> add_channel(transfer::Transfer& transfer, const fetch::SourceSet::Options& options);
  // For one peer among the several sources of a pull.
  Result<void> add_source(transfer::Transfer& transfer, const transfer::SourceAddresses& addresses,
                          const fetch::SourceSet::Options& options);

  // An application that validates our voucher itself gets the parts as plain requests.
  [[nodiscard]] bool takes_parts() const;

  // Takes one notice or message. False if there is none.
  bool handle_next(Instant now);
  void handle_timeout(Instant now) { context_.messenger.handle_timeout(now); }
  [[nodiscard]] Instant poll_timeout() const { return context_.messenger.poll_timeout(); }
  [[nodiscard]] bool is_idle() const { return context_.messenger.is_idle(); }

  [[nodiscard]] std::vector<const transfer::Transfer*> transfers_with(
      const net::PeerId& peer) const;
  void add_peers(std::set<net::PeerId>& peers) const;
  // Null unless a transfer has claimed the peer's request.
  [[nodiscard]] const transfer::Transfer* owner_of(RequestId request) const;
  void audit(std::vector<std::string>& faults) const;

 private:
  void handle_notice(const graphsync::Notice& notice, Instant now);
  void handle_request(RequestId request, const graphsync::RequestReceived& received, Instant now);
  void handle_part(RequestId request, const graphsync::RequestReceived& received,
                   const Message& names, Instant now);
  void reopen_pull(RequestId request, const graphsync::RequestReceived& received,
                   const Message& update);
  void handle_received(const Messenger::Received& received, Instant now);

  // Null if there is none.
  [[nodiscard]] Channel* find(const net::PeerId& peer, const Message& message) const;
  [[nodiscard]] Channel* find_live_push(const net::PeerId& peer, std::uint64_t wire_id) const;
  // The channel that an opening is for, which it makes if need be.
  Result<Channel*> find_or_admit(const net::PeerId& peer, const Message& opening, Instant now);
  bool make_room_for(const net::PeerId& peer, Instant now);

  Context context_;
  transfer::Manager* manager_;
  WireKey evicted_last_;
  // Requests for which the journal is being asked.
  std::set<RequestId> looked_up_;
};

}  // namespace dagferry::datatransfer
