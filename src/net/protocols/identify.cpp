#include "net/protocols/identify.hpp"

#include "base/protobuf.hpp"
#include "base/varint.hpp"

namespace dagferry::net {
namespace {

enum Field : std::uint8_t {
  field_public_key = 1,
  field_listen_address,
  field_protocol,
  field_observed_address,
  field_protocol_version,
  field_agent,
};

// Go sends up to nine parts of 8 KiB.
constexpr std::size_t answer_bytes_max = 80 << 10;
// Keeps our answer to one part.
constexpr std::size_t addresses_max = 64;

Result<PeerInfo> decode_answer(ByteView answer) {
  PeerInfo info;
  const auto read_field = [&](protobuf::Reader& field) -> Result<void> {
    if (field.tag() == field_protocol) {
      info.protocols.emplace_back(as_text(protobuf::get_bytes(field)));
    } else if (field.tag() == field_agent) {
      info.agent = as_text(protobuf::get_bytes(field));
    } else if (field.tag() == field_listen_address) {
      // An address with a protocol that we do not know is skipped.
      auto address = Multiaddr::decode(protobuf::get_bytes(field));
      if (address) info.addresses.push_back(*std::move(address));
    } else if (field.tag() == field_observed_address) {
      auto address = Multiaddr::decode(protobuf::get_bytes(field));
      if (address) info.observed = *std::move(address);
    } else {
      field.skip();
    }
    return {};
  };
  do {
    const auto size = read_varint(answer);
    if (!size || *size > answer.size()) {
      return fail(ErrorCode::protocol, "the peer's identify message is cut short");
    }
    TRY(protobuf::for_each_field(take(answer, *size), read_field));
  } while (!answer.empty());
  return info;
}

}  // namespace

void Identify::ask(ConnectionId connection, Callback callback) {
  const auto stream = host_->open_stream(connection, *this);
  if (!stream) return callback(fail(ErrorCode::disconnected, "the connection is gone"));
  questions_[*stream].callback = std::move(callback);
  host_->close_stream(*stream);
}

void Identify::on_connected(ConnectionId connection, Instant /*now*/) {
  ask(connection, [](const Result<PeerInfo>&) {});
}

void Identify::set_circuits(std::vector<Multiaddr> circuits) {
  if (std::exchange(circuits_, std::move(circuits)) == circuits_) return;
  for (const PeerId& peer : host_->peers()) {
    const auto stream = host_->open_stream(host_->find_connection(peer).value_or(0), push_);
    if (stream) describe_self(*stream);
  }
}

void Identify::on_accepted(StreamRef stream, Instant /*now*/) { describe_self(stream); }

void Identify::describe_self(StreamRef stream) {
  protobuf::Writer fields;
  fields.add_bytes(field_public_key, host_->key().public_key().encode());
  for (const Multiaddr& address :
       std::span(listening_).first(std::min(listening_.size(), addresses_max))) {
    fields.add_bytes(field_listen_address, address.encode());
  }
  for (const Multiaddr& address : circuits_)
    fields.add_bytes(field_listen_address, address.encode());
  for (const Protocol* protocol : host_->protocols()) {
    if (protocol->is_offered(false)) fields.add_bytes(field_protocol, as_bytes(protocol->name()));
  }
  fields.add_bytes(field_observed_address,
                   host_->connection(stream.connection)->remote().without_peer().encode());
  fields.add_bytes(field_protocol_version, as_bytes("ipfs/0.1.0"));
  fields.add_bytes(field_agent, as_bytes(agent_));

  host_->write(stream, SharedBytes(length_prefixed(fields.finish())));
  host_->close_stream(stream);
}

void Identify::on_data(StreamRef stream, ByteView data, Instant now) {
  const auto found = questions_.find(stream);
  if (found != questions_.end() && found->second.answer.size() + data.size() <= answer_bytes_max) {
    return append(found->second.answer, data);
  }
  host_->reset_stream(stream);
  on_failed(stream, make_error(ErrorCode::protocol, "the peer's identify message is too long"),
            now);
}

void Identify::on_ended(StreamRef stream, Instant /*now*/) {
  auto question = questions_.extract(stream);
  if (question.empty()) return;
  Result<PeerInfo> info = decode_answer(question.mapped().answer);
  if (info) host_->address_book().put(host_->connection(stream.connection)->peer(), *info);
  question.mapped().callback(std::move(info));
}

void Identify::on_failed(StreamRef stream, const Error& error, Instant /*now*/) {
  auto question = questions_.extract(stream);
  if (!question.empty()) question.mapped().callback(std::unexpected(error));
}

}  // namespace dagferry::net
