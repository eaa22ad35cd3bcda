#include "node/access/receipts.hpp"

namespace dagferry::detail {
namespace {

constexpr std::size_t receipt_bytes_max = 64;

}  // namespace

void Receipts::send(net::ConnectionId connection, const std::string& proof, Callback callback) {
  const auto stream = host_->open_stream(connection, *this);
  if (!stream) return callback(fail(ErrorCode::disconnected, "the connection is gone"));
  outgoing_[*stream] = std::move(callback);
  host_->write(*stream, SharedBytes(to_bytes(as_bytes(proof))));
  host_->close_stream(*stream);
}

void Receipts::on_accepted(net::StreamRef stream, Instant /*now*/) { incoming_[stream] = ""; }

void Receipts::on_data(net::StreamRef stream, ByteView data, Instant /*now*/) {
  const auto proof = incoming_.find(stream);
  if (proof != incoming_.end() && proof->second.size() + data.size() <= receipt_bytes_max) {
    proof->second += as_text(data);
    return;
  }
  host_->reset_stream(stream);
  finish(stream, fail(ErrorCode::protocol, "the peer answered a receipt with data"));
}

void Receipts::on_ended(net::StreamRef stream, Instant /*now*/) {
  if (const auto proof = incoming_.find(stream); proof != incoming_.end()) {
    const net::Connection* connection = host_->connection(stream.connection);
    const bool is_known = connection != nullptr && handler_ &&
                          handler_(connection->peer().to_string(), proof->second);
    is_known ? host_->close_stream(stream) : host_->reset_stream(stream);
  }
  finish(stream, {});
}

void Receipts::on_failed(net::StreamRef stream, const Error& error, Instant /*now*/) {
  finish(stream, std::unexpected(error));
}

void Receipts::finish(net::StreamRef stream, Result<void> result) {
  incoming_.erase(stream);
  auto sent = outgoing_.extract(stream);
  if (!sent.empty()) sent.mapped()(std::move(result));
}

}  // namespace dagferry::detail
