#include "dagferry/ticket.hpp"

#include "base/text.hpp"
#include "base/varint.hpp"
#include "dagferry/address.hpp"
#include "dagferry/name_version.hpp"
#include "dagferry/node.hpp"
#include "ipld/block.hpp"
#include "ipld/multibase.hpp"
#include "net/address.hpp"

namespace dagferry {
namespace {

constexpr std::string_view ticket_prefix = "dagferry";
constexpr std::uint64_t ticket_version = 1;
constexpr std::size_t ticket_checksum_bytes = 4;
constexpr std::size_t ticket_text_max = 16 << 10;
// Longer than a mistyped CID, and shorter than any piece of a ticket that has lost only its start.
constexpr std::size_t ticket_piece_min = 120;

// The secret comes first, so that the second half of a ticket that was split does not have it.
enum class TicketField : std::uint8_t {
  secret = 1,
  peer,
  address,
  root,
  name,
  file_name,
  is_car,
  wants_receipt,
};

// What editors, chats and e-mail put around a word, or into it where they break the line. Bytes
// beyond ASCII are those of typographic quotes and special spaces.
bool is_ticket_noise(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return byte <= ' ' || byte >= 0x7F || std::string_view("\"'`<>.=\\").contains(c);
}

std::string ticket_word_in(std::string_view text) {
  std::string word = lower_case(text.substr(0, text.find('/')));
  std::erase_if(word, is_ticket_noise);
  return word;
}

// A quote at the end is part of the path, unless one at the start matches it.
std::vector<std::string> path_after_ticket(std::string_view text) {
  text = trim(text);
  if (text.size() > 1 && std::string_view("\"'`<").contains(text.front()) &&
      text.back() == (text.front() == '<' ? '>' : text.front()))
    text.remove_suffix(1);
  const auto segments = split(text.substr(std::min(text.find('/'), text.size())), "/");
  return {segments.begin(), segments.end()};
}

Bytes ticket_checksum_of(ByteView body) {
  return to_bytes(ByteView(ipld::sha256(body)).first(ticket_checksum_bytes));
}

Result<void> read_ticket_field(std::uint64_t tag, ByteView value, Ticket& ticket) {
  const auto is = [tag](TicketField field) { return tag == std::to_underlying(field); };
  if (is(TicketField::secret)) {
    TRY(check_token(as_text(value)));
    ticket.secret = as_text(value);
  }
  if (is(TicketField::peer)) ticket.peer = TRY(net::PeerId::from_multihash(value)).to_string();
  if (is(TicketField::address)) {
    // A later release may know more protocols.
    if (const auto address = net::Multiaddr::decode(value); address && !address->components.empty())
      ticket.addresses.push_back(address->without_peer().to_string());
  }
  if (is(TicketField::root)) ticket.target.root = TRY(Cid::from_bytes(value));
  if (is(TicketField::name)) ticket.target.name = "@" + TRY(parse_peer_name(as_text(value)));
  if (is(TicketField::file_name)) ticket.file_name = as_text(value);
  if (is(TicketField::is_car)) ticket.is_car = true;
  if (is(TicketField::wants_receipt)) ticket.wants_receipt = true;
  return {};
}

std::optional<Ticket> read_ticket_fields(ByteView fields) {
  Ticket ticket;
  while (!fields.empty()) {
    const auto tag = read_varint(fields);
    const auto size = read_varint(fields);
    if (!tag || !size || *size > fields.size() ||
        !read_ticket_field(*tag, take(fields, *size), ticket))
      return std::nullopt;
  }
  if (ticket.peer.empty() || ticket.target.root.empty() == ticket.target.name.empty())
    return std::nullopt;
  return ticket;
}

}  // namespace

bool Ticket::resembles(std::string_view text) {
  const std::string word = ticket_word_in(text);
  return word.starts_with(ticket_prefix) ||
         (word.size() >= ticket_piece_min && !Cid::parse(trim(text.substr(0, text.find('/')))) &&
          !word.starts_with("baf"));
}

Result<Ticket> Ticket::parse(std::string_view text) {
  const std::string word = ticket_word_in(text);
  Bytes bytes;
  if (word.starts_with(ticket_prefix) && word.size() <= ticket_text_max) {
    bytes = multibase::decode_bare(multibase::base32, word.substr(ticket_prefix.size()))
                .value_or(Bytes());
  }
  ByteView checksum = bytes;
  ByteView body = take(checksum, bytes.size() - std::min(bytes.size(), ticket_checksum_bytes));
  if (!equal(checksum, ticket_checksum_of(body))) {
    return fail(ErrorCode::invalid_argument,
                "the ticket is mistyped or cut short; copy all of it again, and put it in quotes "
                "if it spans lines");
  }
  if (read_varint(body) != ticket_version)
    return fail(ErrorCode::invalid_argument, "the ticket needs a newer dagferry");
  std::optional<Ticket> ticket = read_ticket_fields(body);
  if (!ticket) return fail(ErrorCode::invalid_argument, "the ticket is malformed; ask for another");
  ticket->target.path = path_after_ticket(text);
  return *std::move(ticket);
}

Result<std::string> Ticket::encode() const {
  Bytes body;
  append_varint(body, ticket_version);
  const auto add = [&body](TicketField field, ByteView value) {
    append_varint(body, std::to_underlying(field));
    append_varint(body, value.size());
    append(body, value);
  };
  if (!secret.empty()) add(TicketField::secret, as_bytes(secret));
  const net::PeerId id = TRY(net::PeerId::parse(peer));
  add(TicketField::peer, as_bytes(id.multihash()));
  for (const std::string& address : addresses)
    add(TicketField::address, TRY(net::Multiaddr::parse(address)).encode());
  if (!target.root.empty()) add(TicketField::root, target.root.bytes());
  if (!target.name.empty()) add(TicketField::name, as_bytes(TRY(parse_peer_name(target.name))));
  if (!file_name.empty()) add(TicketField::file_name, as_bytes(file_name));
  if (is_car) add(TicketField::is_car, {});
  if (wants_receipt) add(TicketField::wants_receipt, {});
  append(body, ticket_checksum_of(body));
  return std::string(ticket_prefix) + multibase::encode_bare(multibase::base32, body);
}

bool Ticket::has_relay() const {
  return std::ranges::any_of(addresses,
                             [](const std::string& one) { return one.ends_with("/p2p-circuit"); });
}

Result<std::string> Ticket::copy_name() const {
  if (file_name.empty())
    return target.name.empty() ? target.root.to_string() : std::string(target.peer_name());
  const auto is_unsafe = [](unsigned char c) { return c == '/' || c < ' ' || c == 0x7F; };
  if (!file_name.starts_with('.') && std::ranges::none_of(file_name, is_unsafe)) return file_name;
  return fail(ErrorCode::invalid_argument,
              "the ticket calls the copy {}, which is hidden or is no plain name",
              quote(file_name));
}

Result<void> Ticket::apply_to(GetRequest& request) const {
  // A gateway would get the secret itself.
  if (!secret.empty() && std::ranges::any_of(request.sources, is_gateway))
    return fail(ErrorCode::invalid_argument, "a ticket is for peers, and not for a gateway");
  if (request.sources.empty()) {
    for (const std::string& address : addresses) {
      const std::string source = fmt::format("{}/p2p/{}", address, peer);
      if (net::parse_address(source)) request.sources.push_back(source);
    }
  }
  if (request.sources.empty()) {
    return fail(ErrorCode::invalid_argument,
                "the ticket has no address that this dagferry can dial; give one with --from");
  }
  request.target = target;
  request.search = false;
  request.is_private = true;
  request.is_of_send = wants_receipt && target.name.empty();
  if (!secret.empty()) request.token = secret;
  return {};
}

}  // namespace dagferry
