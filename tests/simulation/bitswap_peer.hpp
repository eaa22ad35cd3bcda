// A Bitswap peer that behaves as Go's does, or as a test tells it to.
#pragma once

#include <unordered_set>

#include "base/limits.hpp"
#include "proto/bitswap/message.hpp"
#include "simulation/common.hpp"

namespace dagferry::test {

class BitswapPeer final : public Endpoint, private net::Protocol {
 public:
  enum class Fault : std::uint8_t { none, silent, lying };

  explicit BitswapPeer(Simulation& simulation,
                       std::string_view protocol = bitswap::Wire::protocol_1_2)
      : simulation_(&simulation), protocol_(protocol) {
    host.add_protocol(*this);
  }

  // Each message has a stream of its own, on the newest connection.
  void send(const Endpoint& peer, const bitswap::Frame& frame) {
    simulation_->act(*this, [&] { write(host.find_connection(peer.id).value_or(0), frame); });
  }
  void want(const Endpoint& peer, const std::vector<bitswap::Want>& wanted) {
    send(peer, bitswap::encode_wants(wanted));
  }

  Dag dag;
  Fault fault = Fault::none;
  // Before each answer.
  Duration answer_time = 100us;
  // Go closes a stream only once its protocol has been confirmed.
  Duration close_time{};
  // It forgets this many of the next wants.
  std::size_t drops = 0;
  // If not, it returns no credit.
  bool reads = true;

  // What it has received.
  std::vector<bitswap::Want> wants;
  std::vector<Cid> blocks;
  std::vector<bitswap::Presence> presences;
  // The wants that were neither answered with a block nor cancelled, and the most there have been.
  std::unordered_set<Cid> ledger;
  std::size_t ledger_peak = 0;

 private:
  void write(net::ConnectionId connection, const bitswap::Frame& frame) {
    const auto stream = host.open_stream(connection, *this);
    if (!stream) return;
    for (const SharedBytes& piece : frame.pieces) host.write(*stream, piece);
    simulation_->schedule(close_time, *this, [this, ref = *stream] { host.close_stream(ref); });
  }

  void take_want(net::ConnectionId connection, const bitswap::Want& want, Instant now) {
    wants.push_back(want);
    if (want.is_cancel) {
      ledger.erase(want.cid);
      return;
    }
    if (drops > 0) {
      --drops;
      return;
    }
    ledger.insert(want.cid);
    ledger_peak = std::max(ledger_peak, ledger.size());
    if (fault == Fault::silent) return;
    busy_until_ = std::max(busy_until_, now) + answer_time;
    simulation_->schedule(busy_until_ - now, *this, [=, this] { answer(connection, want); });
  }

  void answer(net::ConnectionId connection, const bitswap::Want& want) {
    if (!ledger.contains(want.cid)) return;
    std::optional<Bytes> data = must(dag.get(want.cid));
    if (fault == Fault::lying) data = Bytes(2048, 'x');
    bitswap::AnswerWriter writer;
    if (data && !data->empty()) {
      writer.add_block(want.cid, SharedBytes(*std::move(data)));
      ledger.erase(want.cid);
    } else if (want.send_dont_have && protocol_ == bitswap::Wire::protocol_1_2) {
      writer.add_presence({want.cid, data.has_value()});
    }
    if (writer.size() > 0) write(connection, writer.finish());
  }

  [[nodiscard]] std::string_view name() const override { return protocol_; }
  void on_accepted(net::StreamRef stream, Instant /*now*/) override {
    inbound_.emplace(stream, limits::message_bytes);
  }
  void on_data(net::StreamRef stream, ByteView data, Instant now) override {
    if (reads) host.release_credit(stream, data.size(), now);
    while (const auto frame = must(inbound_.at(stream).read(data))) {
      const bitswap::Message message = must(bitswap::decode_message(*frame));
      for (const bitswap::Want& one : message.wants) take_want(stream.connection, one, now);
      for (const ipld::Block& block : message.blocks) blocks.push_back(block.cid());
      std::ranges::copy(message.presences, std::back_inserter(presences));
    }
  }
  void on_ended(net::StreamRef stream, Instant /*now*/) override { host.close_stream(stream); }
  void on_failed(net::StreamRef /*stream*/, const Error& /*error*/, Instant /*now*/) override {}

  Simulation* simulation_;
  std::string_view protocol_;
  std::map<net::StreamRef, FrameReader> inbound_;
  Instant busy_until_;
};

}  // namespace dagferry::test
