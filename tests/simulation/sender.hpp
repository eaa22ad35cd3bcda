#pragma once

#include "proto/graphsync/attribute_server.hpp"
#include "proto/graphsync/responder.hpp"
#include "simulation/common.hpp"

namespace dagferry::test {

// The serving half of GraphSync alone. The test plays the owner of the requests that it claims.
class Sender final : public Endpoint, private graphsync::Wire::Listener, private EventSink {
 public:
  explicit Sender(Simulation& simulation, const Limits& limits = {})
      : config{.limits = limits,
               .run = simulation.job_queue(*this),
               .events = this,
               .make_source =
                   [this](const std::string&, const std::string&) {
                     return std::make_unique<storage::ApplicationStore>(dag);
                   },
               .on_source_error = [](const Error&) {},
               .claim =
                   [this](const Extensions&) {
                     return claims ? graphsync::Claim::owner : graphsync::Claim::policy;
                   }},
        simulation_(&simulation) {
    send_limiter_.set_rates(limits.send_rate, limits.send_rate_per_peer, simulation.now());
    host.add_protocol(wire);
    host.add_protocol(attributes);
  }

  void steer(RequestId request, Verdict verdict) {
    simulation_->act(*this, [&] { responder.steer(request, verdict, simulation_->now()); });
  }
  void limit_rate(graphsync::RateGroup& group, std::uint64_t rate) {
    simulation_->act(*this, [&] { responder.limit_rate(group, rate, simulation_->now()); });
  }
  [[nodiscard]] graphsync::RequestStatus status(RequestId request) const {
    return must(responder.status(request));
  }
  [[nodiscard]] std::size_t count(Kind kind) const {
    return counts_.contains(kind) ? counts_.at(kind) : 0;
  }
  [[nodiscard]] bool is_at_rest() const {
    return responder.size() == 0 && responder.scheduler().reserved_bytes() == 0 &&
           responder.scheduler().held_bytes() == 0;
  }

  void settle(Instant now) override {
    wire.dispatch(now);
    while (auto notice = notices_.poll()) {
      if (auto* end = std::get_if<graphsync::ResponseEnded>(&notice->body))
        ended[notice->request] = std::move(*end);
      if (std::holds_alternative<graphsync::RequestReceived>(notice->body))
        responder.admit(notice->request, {.rate_group = rate_group}, now);
    }
    responder.dispatch(now);
    if (!checks_itself) return;
    std::vector<std::string> faults;
    responder.check(faults);
    if (!faults.empty()) throw std::runtime_error(faults.front());
  }
  void handle_timeout(Instant now) override {
    wire.handle_timeout(now);
    responder.handle_timeout(now);
    attributes.handle_timeout(now);
  }
  [[nodiscard]] Instant poll_timeout() const override {
    return std::min({wire.poll_timeout(), responder.poll_timeout(), attributes.poll_timeout()});
  }

 private:
  net::RateLimiter send_limiter_;
  net::RateLimiter receive_limiter_;
  graphsync::Notices notices_;

 public:
  std::shared_ptr<Dag> dag = std::make_shared<Dag>();
  graphsync::Config config;
  graphsync::Wire wire{host, config, send_limiter_, receive_limiter_, *this};
  graphsync::Responder responder{wire, config, notices_};
  graphsync::AttributeServer attributes{host, config, send_limiter_, nullptr};

  // These two apply to new requests, which are numbered from 1.
  bool claims = true;
  std::shared_ptr<graphsync::RateGroup> rate_group;
  // After each input.
  bool checks_itself = true;
  std::map<RequestId, graphsync::ResponseEnded> ended;

 private:
  void on_request(net::ConnectionId connection, const net::PeerId& peer, graphsync::Request request,
                  Instant now) override {
    if (request.type == graphsync::Request::Type::start) ++last_id_;
    responder.handle_request(last_id_, connection, peer, std::move(request), now);
  }
  void on_sent(graphsync::OutgoingMessage message) override {
    responder.handle_sent(std::move(message));
  }
  void on_send_failed(net::ConnectionId connection, const net::PeerId& peer,
                      std::vector<graphsync::OutgoingMessage> unsent, const Error& error,
                      Instant now) override {
    responder.handle_send_failed(connection, peer, std::move(unsent), error, now);
  }
  void on_response(const net::PeerId& /*peer*/, graphsync::Response /*response*/,
                   Reservation /*held*/, Instant /*now*/) override {}
  void on_receive_failed(const net::PeerId& /*peer*/, const Error& error,
                         Instant /*now*/) override {
    ADD_FAILURE() << error;
  }
  void on_disconnected(net::ConnectionId /*connection*/, const Error& /*error*/,
                       Instant /*now*/) override {}
  [[nodiscard]] bool expects_responses(const net::PeerId& /*peer*/) const override { return false; }
  [[nodiscard]] bool wants_blocks() const override { return true; }
  void publish(const Event& event) override { ++counts_[event.kind]; }

  Simulation* simulation_;
  RequestId last_id_ = 0;
  std::map<Kind, std::size_t> counts_;
};

// A sender, and a peer that sends it raw requests.
class SenderTest : public testing::Test {
 protected:
  explicit SenderTest(Weather weather = {}, const Limits& limits = {})
      : simulation(weather), sender(simulation.add<Sender>(limits)) {
    simulation.connect(mock, sender);
  }

  // A new DAG each time.
  Cid make_dag(std::size_t leaves, std::size_t leaf_bytes) {
    return sender.dag->add_tree(leaves, leaf_bytes, 1000, ++dags_ << 20U);
  }
  [[nodiscard]] std::vector<Cid> received(const graphsync::WireId& id) const {
    std::vector<Cid> cids;
    for (const graphsync::Entry& entry : mock.entries(id)) {
      if (entry.block) cids.push_back(entry.cid);
    }
    return cids;
  }
  [[nodiscard]] Status last_status(const graphsync::WireId& id) const {
    const std::vector<Status> all = mock.statuses(id);
    return all.empty() ? Status::acknowledged : all.back();
  }
  // Negative if it does not complete.
  double seconds_to_complete(const graphsync::WireId& id) {
    const Instant start = simulation.now();
    if (!simulation.run_until([&] { return last_status(id) == Status::completed_full; })) return -1;
    return std::chrono::duration<double>(simulation.now() - start).count();
  }

  Simulation simulation;
  Sender& sender;
  Mock& mock = simulation.add<Mock>();

 private:
  std::uint64_t dags_ = 0;
};

}  // namespace dagferry::test
