// Blocks, archives, the answers of S3 servers, and what users type.
#include <unordered_map>

#include "base/text.hpp"
#include "base/varint.hpp"
#include "car/reader.hpp"
#include "fuzz/targets.hpp"
#include "ipld/codecs.hpp"
#include "ipld/dag_cbor.hpp"
#include "ipld/dag_json.hpp"
#include "net/address.hpp"
#include "proto/gateway/server.hpp"
#include "s3/xml.hpp"
#include "unixfs/selectors.hpp"
#include "unixfs/tree_reader.hpp"
#include "unixfs/views.hpp"

namespace dagferry::fuzz {
namespace {

constexpr std::size_t walk_steps_max = 500;

// Finds blocks by their CIDs and never hashes them, so that a mutated one is still reached.
class UnverifiedBlocks final : public storage::BlockKeeper {
 public:
  explicit UnverifiedBlocks(ByteView car) {
    while (const auto size = read_varint(car)) {
      ByteView section = take(car, *size);
      if (const auto cid = ipld::read_cid(section))
        blocks.emplace_back(*cid, Buffer::copy_of(section));
    }
  }

  Result<bool> keep(const ipld::Block& /*block*/) override { return false; }

  std::vector<std::pair<Cid, SharedBytes>> blocks;

 private:
  Result<std::optional<storage::Found>> find_stored(const Cid& cid,
                                                    std::size_t /*read_up_to*/) override {
    for (const auto& [known, data] : blocks) {
      if (known == cid) return storage::Found{data.size(), data};
    }
    return std::nullopt;
  }
};

class NameChecker final : public unixfs::TreeHandler {
 public:
  Result<void> begin_directory(std::string_view name,
                               const unixfs::Attributes& /*attributes*/) override {
    check(name);
    ++depth_;
    return {};
  }
  Result<void> end_directory(bool /*whole*/) override {
    ensure(depth_-- > 0, "only a folder that has begun ends");
    return {};
  }
  Result<void> symlink(std::string_view name, std::string_view /*target*/,
                       const unixfs::Attributes& /*attributes*/) override {
    check(name);
    return {};
  }
  Result<void> begin_file(std::string_view name, const Cid& /*content*/, std::uint64_t size,
                          const unixfs::Attributes& /*attributes*/) override {
    check(name);
    file_size_ = size;
    return {};
  }
  Result<void> file_block(std::uint64_t offset, const storage::Visit& visit) override {
    return file_bytes(offset, visit.found.view());
  }
  Result<void> file_bytes(std::uint64_t offset, ByteView bytes) override {
    return file_zeros(offset, bytes.size(), nullptr);
  }
  Result<void> file_zeros(std::uint64_t offset, std::uint64_t size,
                          const storage::Visit* /*block*/) override {
    ensure(offset <= file_size_ && size <= file_size_ - offset, "bytes lie in their file");
    return {};
  }
  Result<void> end_file(bool /*whole*/) override { return {}; }

 private:
  void check(std::string_view name) const {
    ensure(depth_ == 0 || (!name.empty() && name != "." && name != ".." && !name.contains('/') &&
                           !name.contains('\0')),
           "a name stays in its folder");
  }

  std::size_t depth_ = 0;
  std::uint64_t file_size_ = 0;
};

Result<void> walk_from(const Cid& root, const ipld::Query& query, UnverifiedBlocks& dag,
                       bool as_files) {
  ipld::SeenCache seen(SIZE_MAX);
  NameChecker names;
  unixfs::TreeReader tree({}, names, dag, seen);
  ipld::Walker walker(root, query.selector, unixfs::views(), {.past_gaps = true});
  for (std::size_t steps = 0; steps < walk_steps_max; ++steps) {
    const ipld::Step* step = walker.step();
    if (as_files) TRY(tree.on_leave(step != nullptr ? step->depth : 0));
    if (step == nullptr) break;
    const auto found = TRY(dag.find(step->cid, storage::read_always));
    if (!found && step->depth == 0) break;
    if (as_files) TRY(found ? tree.on_block({step, *found, nullptr, true}) : tree.on_gap(*step));
    TRY(found ? walker.supply(found->view()) : walker.skip_missing());
  }
  return {};
}

void run_walk(ByteView input) {
  UnverifiedBlocks dag(input);
  if (dag.blocks.empty()) return;
  const auto range = ipld::Query::from_syntax(unixfs::entity_selector({{3, -3}})).value();
  const std::vector<std::string> path{"subdir", "1.txt"};
  for (const Cid& root : {dag.blocks.front().first, dag.blocks.back().first}) {
    std::ignore = walk_from(root, ipld::Query::whole_dag(), dag, true);
    std::ignore = walk_from(root, range, dag, false);
    std::ignore = walk_from(root, unixfs::path_query(path, range.syntax).value(), dag, false);
  }
}

void run_selector(ByteView input) {
  const auto query = ipld::Query::from_json(as_text(input));
  if (!query) return;
  // A block that links to itself, so that recursion has no end of its own.
  const Cid root = ipld::Prefix{.codec = ipld::codec::dag_cbor}.with_digest(Bytes(32)).value();
  const ipld::Value link(root);
  UnverifiedBlocks dag({});
  dag.blocks.emplace_back(
      root,
      ipld::dag_cbor::encode(ipld::Value(ipld::Map{
          {"a", ipld::Value(ipld::List{link, ipld::Value(std::string("text"))})}, {"b", link}})));
  std::ignore = walk_from(root, *query, dag, false);
}

void check_codec(std::uint64_t code, ByteView input) {
  const auto value = ipld::decode(code, input);
  if (value) {
    const Bytes encoded = ipld::dag_cbor::encode(*value);
    const auto again = ipld::dag_cbor::decode(encoded);
    ensure(!again || ipld::dag_cbor::encode(*again) == encoded, "encoding is stable");
    std::ignore = ipld::dag_json::encode(*value);
  }
  // The walker scans links without building the value.
  UnverifiedBlocks dag({});
  const Cid root = ipld::Prefix{.codec = code}.with_digest(Bytes(32, 7)).value();
  dag.blocks.emplace_back(root, Buffer::copy_of(input));
  std::ignore = walk_from(root, ipld::Query::whole_dag(), dag, true);
}

void run_car(ByteView input) {
  const ByteView whole = input;
  auto reader = car::Reader::open([&input](MutableBytes out) {
    const ByteView part = take(input, std::min<std::size_t>(out.size(), 97));
    copy_bytes(part, out);
    return part.size();
  });
  while (const auto section = reader ? reader->next().value_or(std::nullopt) : std::nullopt) {
    const ByteView data = section->block.data().view();
    ensure(equal(whole.subspan(section->offset, data.size()), data), "a block lies at its offset");
  }
}

void run_s3(ByteView input) {
  const std::string body(as_text(input));
  const std::string code = s3::error_code_in(body);
  const auto page = s3::parse_listing(body);
  if (!page) return;
  ensure(code.empty(), "an error is no listing");
  for (const auto& [key, status] : page->objects) {
    ensure(!key.empty(), "an object has a key");
    ensure(!status.etag.contains('"'), "an ETag can be quoted");
  }
}

void run_multiaddr(ByteView input) {
  for (const auto& address :
       {net::Multiaddr::parse(as_text(input)), net::Multiaddr::decode(input)}) {
    if (!address) continue;
    ensure(net::Multiaddr::parse(address->to_string()).value() == *address,
           "an address prints as it parses");
    ensure(net::Multiaddr::decode(address->encode()).value() == *address,
           "an address encodes as it decodes");
    ensure(!address->to_url() || address->is_http(), "only an HTTP address has a URL");
    std::ignore = net::check_address(*address);
  }
}

void run_text(ByteView input) {
  const std::string text(as_text(input));
  if (const auto cid = Cid::parse(text))
    ensure(Cid::parse(cid->to_string()).value() == *cid, "a CID prints as it parses");
  std::ignore = net::PeerId::parse(text);
  std::ignore = dagferry::Target::parse(text);
  ensure(is_utf8(escape(text)) && !escape(text).contains('\x1b'), "escaped text is safe to print");

  const std::vector<std::string_view> lines = split(text, "\n");
  if (lines.size() < 2) return;
  net::http::Request request{.path = percent_decode(lines[0])};
  request.headers.emplace("accept", lines[1]);
  for (std::size_t at = 2; at + 1 < lines.size(); at += 2)
    request.query.emplace(lines[at], lines[at + 1]);
  if (const auto query = gateway::Query::parse(request))
    std::ignore = gateway::response_head(request, *query, query->target.root, true);
}

}  // namespace

std::vector<Target> data_targets() {
  const std::string cid = "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e";
  const std::string peer = net::PeerId::of_key(Bytes(36, 1)).to_string();
  return {
      {"dag-cbor", [](ByteView input) { check_codec(ipld::codec::dag_cbor, input); }},
      {"dag-json", [](ByteView input) { check_codec(ipld::codec::dag_json, input); }},
      {"dag-pb", [](ByteView input) { check_codec(ipld::codec::dag_pb, input); }},
      {"car", run_car},
      {"walk", run_walk},
      {"selector",
       run_selector,
       {seed(
            R"({"R":{"l":{"depth":5},":>":{"|":[{".":{"subset":{"[":1,"]":3}}},{"a":{">":{"@":{}}}}]}}})"),
        seed(
            R"({"f":{"f>":{"a":{"r":{"^":0,"$":2,">":{"i":{"i":0,">":{"~":{"as":"unixfs",">":{".":{}}}}}}}}}}})"),
        seed(R"({"R":{"l":{"none":{}},":>":{"a":{">":{"@":{}}}},"!":{"/":{"/":")" + cid +
             R"("}}}})")}},
      {"s3",
       run_s3,
       {seed(R"(<?xml version="1.0" encoding="UTF-8"?><Error><Code>NoSuchBucket</Code></Error>)"),
        seed("<ListBucketResult><EncodingType>url</EncodingType><IsTruncated>true</IsTruncated>"
             "<NextContinuationToken>next</NextContinuationToken>"
             "<Contents><Key>a/b+c%2B</Key><ETag>&quot;1f&quot;</ETag><Size>5</Size>"
             "<LastModified>2026-01-31T12:00:00.000+01:00</LastModified></Contents>"
             "<CommonPrefixes><Prefix>a/d/</Prefix></CommonPrefixes></ListBucketResult>")}},
      {"multiaddr",
       run_multiaddr,
       {seed("/ip6/::1/tcp/1/p2p/" + peer),
        seed("/dns4/localhost/tcp/1/tls/sni/localhost/http/http-path/a%2Fb"),
        seed("/ip4/127.0.0.1/udp/1/quic-v1/webtransport/certhash/uEiA"),
        net::Multiaddr::parse("/dns/localhost/tcp/1/p2p/" + peer + "/p2p-circuit/p2p/" + peer)
            .value()
            .encode(),
        net::Multiaddr::tcp("::1", 1).encode()}},
      {"text",
       run_text,
       {seed(cid), seed(peer), seed("ipfs://" + cid + "/a%20b"),
        seed("/ipfs/" + cid +
             "/a\napplication/vnd.ipld.car;dups=y;q=0.5\nentity-bytes\n1:*\ndag-scope\nentity")}},
  };
}

}  // namespace dagferry::fuzz
