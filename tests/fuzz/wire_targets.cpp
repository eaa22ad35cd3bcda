// What peers send, and what the repo stores.
#include "base/frame_reader.hpp"
#include "base/limits.hpp"
#include "base/protobuf.hpp"
#include "base/varint.hpp"
#include "fetch/checkpoint.hpp"
#include "fuzz/targets.hpp"
#include "ipld/dag_cbor.hpp"
#include "ipld/selector_syntax.hpp"
#include "net/multistream.hpp"
#include "net/security/noise_channel.hpp"
#include "net/security/noise_handshake.hpp"
#include "net/security/tls_certificate.hpp"
#include "net/security/tls_records.hpp"
#include "net/yamux/yamux.hpp"
#include "proto/bitswap/message.hpp"
#include "proto/datatransfer/message.hpp"
#include "proto/datatransfer/vouchers.hpp"
#include "proto/graphsync/attribute_message.hpp"
#include "proto/graphsync/compression.hpp"
#include "proto/graphsync/extensions.hpp"
#include "proto/graphsync/message.hpp"
#include "repo/index/block_fact.hpp"
#include "transfer/record.hpp"
#include "unixfs/attribute_dag.hpp"

namespace dagferry::fuzz {
namespace {

namespace filecoin = datatransfer::filecoin;

Bytes joined(const std::vector<SharedBytes>& pieces) {
  Bytes all;
  for (const SharedBytes& piece : pieces) append(all, piece.view());
  return all;
}

void read_extensions(const Extensions& extensions) {
  std::ignore = graphsync::RequestOptions().read(extensions);
  std::ignore = graphsync::Reason::find(extensions);
  std::ignore = graphsync::Subrequest::find(extensions, "from", "to");
  std::ignore = graphsync::confirmations(extensions);
  std::ignore = graphsync::skipped_loads(extensions, extensions);
  std::ignore = datatransfer::messages_in(extensions);
  std::ignore = datatransfer::channel_of_part(extensions);
}

// What was decoded must come back the same from our own encoding.
void run_bitswap(ByteView input) {
  const auto decode = [](ByteView framed) {
    const auto frame = FrameReader(1 << 24).read(framed).value_or(std::nullopt);
    return frame ? bitswap::decode_message(*frame).value_or(bitswap::Message())
                 : bitswap::Message();
  };
  const bitswap::Message message = decode(input);
  const Bytes wants = joined(bitswap::encode_wants(message.wants).pieces);
  ensure(wants == joined(bitswap::encode_wants(decode(wants).wants).pieces), "wants survive");
  bitswap::AnswerWriter writer;
  for (const ipld::Block& block : message.blocks) writer.add_block(block.cid(), block.data());
  for (const bitswap::Presence& presence : message.presences) writer.add_presence(presence);
  const bitswap::Message again = decode(joined(writer.finish().pieces));
  ensure(std::ranges::equal(again.blocks, message.blocks, {}, &ipld::Block::cid, &ipld::Block::cid),
         "blocks survive");
  ensure(again.presences.size() == message.presences.size(), "presences survive");
}

// The input is what a compressed message carries.
void run_compression(ByteView input) {
  graphsync::Message outer;
  outer.responses.push_back({.wire_bytes = input.size()});
  ipld::cbor::write_bytes(outer.responses.front().extensions[graphsync::extension::zstd], input);
  const auto inner = graphsync::decompress_message(outer);
  if (!inner) return;
  std::size_t wire_bytes = 0;
  std::size_t plain_bytes = 0;
  for (const graphsync::Response& response : inner->responses) {
    ensure(response.id == graphsync::WireId() && response.extensions.empty(),
           "it holds only its request's entries and blocks");
    wire_bytes += response.wire_bytes;
    plain_bytes += response.plain_bytes;
  }
  ensure(wire_bytes == input.size(), "each byte that crossed is counted once");
  ensure(plain_bytes <= limits::message_bytes, "what it unpacks to is bounded");
}

Bytes compression_seed() {
  const ipld::Block block = ipld::Block::hash({}, SharedBytes(Bytes(2000, 'a'))).value();
  std::vector<graphsync::OutgoingMessage> messages(2);
  for (graphsync::OutgoingMessage& message : messages) {
    graphsync::ResponseWriter writer;
    writer.add_entry(block.cid(), graphsync::Action::present);
    writer.add_block(block.cid(), block.data());
    message.frame = writer.finish({}, graphsync::Status::partial_response, {});
  }
  const Bytes framed =
      joined(graphsync::compress_messages(std::move(messages), {}, 0).at(0).frame.pieces);
  ByteView rest = framed;
  const graphsync::Message outer =
      graphsync::decode_message(FrameReader(1 << 20).read(rest).value().value()).value();
  ipld::cbor::Reader packed(outer.responses.at(0).extensions.at(graphsync::extension::zstd));
  return to_bytes(packed.next().value().payload);
}

void run_graphsync(ByteView input) {
  FrameReader frames(1 << 20);
  while (const auto frame = frames.read(input).value_or(std::nullopt)) {
    const auto message = graphsync::decode_message(*frame).value_or(graphsync::Message());
    for (const graphsync::Request& request : message.requests) {
      read_extensions(request.extensions);
      if (const auto syntax = ipld::dag_cbor::decode(request.selector))
        std::ignore = ipld::compile_selector(*syntax);
    }
    for (const graphsync::Response& response : message.responses) {
      read_extensions(response.extensions);
      for (const graphsync::Entry& entry : response.entries) {
        ensure(!entry.block || ipld::Block::verify(entry.cid, entry.block->data()),
               "a block matches its entry");
      }
    }
  }
}

void run_data_transfer(ByteView input) {
  const auto message = datatransfer::Message::decode(input);
  if (!message || !message->voucher) return;
  const Voucher& voucher = *message->voucher;
  std::ignore = datatransfer::name_in(voucher) +
                datatransfer::proof_in(datatransfer::without_token(voucher, "from", "to"));
  std::ignore = datatransfer::reason_in(voucher);
  std::ignore = filecoin::obstacle_in(voucher);
  if (filecoin::check_proposal(voucher, message->root, message->selector))
    std::ignore = filecoin::response_to(voucher, filecoin::DealStatus::accepted);
}

// Answers on each stream, as a protocol would.
struct Echo final : net::Yamux::Listener {
  void on_stream_opened(net::StreamId /*id*/) override {}
  void on_stream_data(net::StreamId id, ByteView data) override {
    yamux.release_credit(id, data.size(), Instant());
    yamux.write(id, Buffer::copy_of(data));
  }
  void on_stream_ended(net::StreamId id) override { yamux.close(id); }
  void on_stream_reset(net::StreamId /*id*/, std::uint32_t /*code*/) override {}

  net::Yamux yamux{net::Side::listener, 4, Instant()};
};

void run_muxing(ByteView input) {
  using net::Multistream;
  for (const Multistream::Role role : {Multistream::Role::opener, Multistream::Role::accepter}) {
    ByteView rest = input;
    std::ignore = Multistream(role, {"/a", "/b"}).handle_bytes(rest);
  }
  Echo echo;
  echo.yamux.write(echo.yamux.open(), SharedBytes(Bytes(100)));
  while (!input.empty() && echo.yamux.handle_bytes(take(input, 29), Instant(), echo))
    echo.yamux.poll_transmit(50);
}

// A peer that vouches for its Noise key with this payload, and then sends the input.
void greet_with_noise(const net::PrivateKey& key, ByteView payload, ByteView input) {
  const auto channel = net::make_noise_channel(net::Side::listener, key);
  const auto give = [&](ByteView message, ByteView after) {
    Bytes framed;
    append_big_endian(framed, message.size(), 2);
    append(framed, message);
    append(framed, after);
    ByteView rest = framed;
    ensure(channel->open(rest, {}).value_or(ByteView()).empty(), "no guess gets through Noise");
  };
  net::noise::Handshake noise(net::Side::dialer, {}, {1}, {2});
  give(noise.write({}).value(), {});
  Bytes answer;
  channel->flush(answer);
  ensure(noise.read(ByteView(answer).subspan(2)).has_value(), "our own answer can be read");
  give(noise.write(payload).value(), input);
}

// The input follows a valid signature, so that the extensions are reached.
void run_noise(ByteView input) {
  static const net::PrivateKey key = net::PrivateKey::generate();
  static const Bytes vouching = [] {
    Bytes text = seed("noise-libp2p-static-key:");
    append(text, net::noise::public_key_of({1}));
    protobuf::Writer fields;
    fields.add_bytes(1, key.public_key().encode());
    fields.add_bytes(2, key.sign(text));
    return fields.finish();
  }();
  net::noise::Handshake noise(net::Side::dialer, {}, {1}, {2});
  std::ignore = noise.write({});
  ensure(!noise.read(input), "no guess gets through Noise");
  Bytes payload = vouching;
  append(payload, input);
  greet_with_noise(key, payload, input);
}

void run_security(ByteView input) {
  std::ignore = net::PublicKey::decode(input);
  const unsigned char* der = input.data();
  if (const net::openssl::Owned<X509, X509_free> x509{d2i_X509(nullptr, &der, std::ssize(input))})
    std::ignore = net::verify_certificate(x509.get(), 1 << 30);
  ERR_clear_error();

  // As it is, and sealed, so that what lies inside a record is reached too.
  const net::tls::Suite suite{EVP_aes_128_gcm(), EVP_sha256()};
  Bytes records;
  net::tls::TrafficKey key(suite, Bytes(32), net::tls::TrafficKey::Use::sealing);
  for (ByteView rest = input; rest.size() >= 2;) {
    const ByteView head = take(rest, 2);
    key.seal(head[0], take(rest, head[1]), records);
  }
  for (ByteView rest : {input, ByteView(records)}) {
    net::tls::RecordLayer layer(suite, Bytes(32), Bytes(32));
    Bytes room(input.size() % 300);
    for (std::size_t before = 0; before != rest.size();) {
      before = rest.size();
      if (!layer.open(rest, room)) break;
    }
  }
}

void run_stored(ByteView input) {
  std::ignore = fetch::Checkpoint::decode(input);
  if (const auto record = transfer::Record::from_row({.body = to_bytes(input)}))
    std::ignore = record->to_row();
  while (const auto record = repo::Record::read(input)) std::ignore = repo::BlockFact::of(*record);
}

// Every link leads to the same block, so that nesting has no end of its own.
class OneBlock final : public storage::BlockSource {
 public:
  explicit OneBlock(ByteView bytes) : bytes_(Buffer::copy_of(bytes)) {}

 private:
  Result<std::optional<storage::Found>> find_stored(const Cid& /*cid*/,
                                                    std::size_t /*max*/) override {
    return storage::Found{bytes_.size(), bytes_};
  }

  SharedBytes bytes_;
};

void run_attributes(ByteView input) {
  std::ignore = unixfs::AttributeRoot::decode(input);
  std::ignore = unixfs::attribute_links(input);
  OneBlock store(input);
  const Cid link = unixfs::attribute_prefix.with_digest(Bytes(32)).value();
  if (auto folder = unixfs::FolderAttributes::load(store, link)) std::ignore = folder->find("a");
  std::ignore = graphsync::AttributeRequestReader().read(input);
}

std::vector<Bytes> attribute_seeds(const Cid& tree) {
  std::vector<Bytes> seeds{graphsync::AttributeRequest{tree, {"a"}, "proof", 1}.encode()};
  const auto keep = [&seeds](const ipld::Block& block, auto /*offset*/) {
    seeds.push_back(to_bytes(block.data().view()));
    return Result<void>();
  };
  unixfs::EntryAttributes entry{{0644, {{1, 2}}}};
  const std::array<std::string, 2> names{"a", "b"};
  const unixfs::EntryAttributes bare;
  const std::array<unixfs::HashedAttributes, 2> entries{
      {{0, &names.front(), &entry}, {1, &names.back(), &bare}}};
  unixfs::ShardMemo<Cid> memo;
  entry.entries = unixfs::build_folder_attributes(entries, unixfs::profile_v1, keep, memo).value();
  std::ignore = keep(unixfs::AttributeRoot{tree, {"a"}, entry}.to_block().value(), 0);
  return seeds;
}

}  // namespace

std::vector<Target> wire_targets() {
  const ipld::Block block = ipld::Block::hash({}, SharedBytes(seed("block"))).value();
  const DagCbor selector = ipld::dag_cbor::encode(ipld::Query::whole_dag().syntax);
  const auto opening = [&](Voucher voucher) {
    return datatransfer::Message{.is_request = true,
                                 .type = datatransfer::Message::Type::open,
                                 .voucher = std::move(voucher),
                                 .root = block.cid(),
                                 .selector = selector};
  };
  const Voucher proposal = filecoin::proposal(1, block.cid(), selector);
  const datatransfer::Message answer{
      .type = datatransfer::Message::Type::complete,
      .voucher = filecoin::response_to(proposal, filecoin::DealStatus::rejected, "why")};
  const ipld::Cursor cursor{.link_indexes = {1, 2}};

  Extensions extensions = datatransfer::as_request_extensions(opening(proposal));
  extensions.merge(datatransfer::as_part_extensions(opening(datatransfer::own_voucher())));
  extensions[graphsync::extension::start_at] = graphsync::encode_start(cursor);
  extensions[graphsync::extension::do_not_send_cids] =
      ipld::dag_cbor::encode(ipld::Value(ipld::List{ipld::Value(block.cid())}));
  graphsync::Subrequest{"", 1, {2}}.add_to(extensions);
  graphsync::Reason{"busy", "why"}.add_to(extensions);
  graphsync::ResponseWriter response;
  response.add_entry(block.cid(), graphsync::Action::present);
  response.add_block(block.cid(), block.data());

  net::Yamux dialer(net::Side::dialer, 4, Instant());
  const net::StreamId stream = dialer.open();
  dialer.write(stream, block.data());
  dialer.close(stream);
  const net::PrivateKey key = net::PrivateKey::generate();
  const transfer::Record record{.info = {.root = block.cid(), .vouchers = {proposal}},
                                .addresses = {"a"}};
  bitswap::AnswerWriter answers;
  answers.add_block(block.cid(), block.data());
  answers.add_presence({block.cid(), false});
  const std::array wants{bitswap::Want{block.cid(), -1, true, true, true}};
  return {
      {"bitswap",
       run_bitswap,
       {joined(answers.finish().pieces), joined(bitswap::encode_wants(wants).pieces)}},
      {"graphsync",
       run_graphsync,
       {joined(graphsync::encode_request(
                   {.root = block.cid(), .selector = selector, .extensions = extensions})
                   .pieces),
        joined(response.finish({}, graphsync::Status::completed_full, extensions).pieces)}},
      {"compression", run_compression, {compression_seed()}},
      {"data-transfer",
       run_data_transfer,
       {opening(proposal).encode(),
        opening(datatransfer::with_proof(datatransfer::push_voucher("name"), "proof")).encode(),
        answer.encode()}},
      {"attributes", run_attributes, attribute_seeds(block.cid())},
      {"muxing",
       run_muxing,
       {joined(dialer.poll_transmit(1000).pieces),
        seed("\x13/multistream/1.0.0\n\x03na\n\x03/b\n")}},
      {"security",
       run_security,
       {key.public_key().encode(),
        net::openssl::to_der<X509>(i2d_X509, net::make_certificate(key).x509.get())}},
      {"noise", run_noise, {seed("\x22\x0e\x12\x0c/yamux/1.0.0")}},
      {"stored", run_stored, {fetch::Checkpoint{cursor}.encode(), record.to_row().body}},
  };
}

}  // namespace dagferry::fuzz
