#include "net/relay/nat_traversal.hpp"

#include "net/public_address.hpp"

namespace dagferry::net {

NatTraversal::NatTraversal(Host& host, Identify& identify, Config config)
    : host_(&host),
      identify_(&identify),
      open_port_(std::move(config.open_port)),
      observed_(host, identify),
      reservations_(host, config.calendar_time,
                    std::bind_front(&Identify::set_circuits, &identify)),
      circuits_(host, {.credentials = std::move(config.credentials),
                       .calendar_time = config.calendar_time,
                       .is_reserved = std::bind_front(&Reservations::has, &reservations_),
                       .on_dialling = std::bind_front(&NatTraversal::need_port, this),
                       .on_circuit = std::bind_front(&ObservedAddresses::refresh, &observed_)}),
      puncher_(host, identify, observed_) {
  host.add_observer(*this);
}

void NatTraversal::on_connected(ConnectionId connection, Instant now) {
  observed_.handle_connected(connection);
  puncher_.handle_connected(connection, now);
}

void NatTraversal::on_disconnected(ConnectionId connection, const Error& error, Instant now) {
  observed_.handle_disconnected(connection);
  puncher_.handle_disconnected(connection);
  reservations_.handle_disconnected(connection, error, now);
}

void NatTraversal::need_port(const Multiaddr& relay) {
  if (is_loopback(relay)) return;
  if (identify_->listen_addresses().empty()) {
    identify_->set_listen_addresses(open_port_());
    has_port_ = true;
  }
  is_port_renewed_ = true;
  alarm_.ring();
}

void NatTraversal::watch_port(Instant now) {
  if (std::exchange(is_port_renewed_, false)) return alarm_.set(now + port_time);
  close_port();
}

void NatTraversal::close_port() {
  if (!std::exchange(has_port_, false)) return;
  host_->stop_listening();
  identify_->set_listen_addresses({});
}

}  // namespace dagferry::net
