// DAG-CBOR item by item, for code that must not build a tree or copy large byte strings.
#pragma once

#include "ipld/value.hpp"

namespace dagferry::ipld::cbor {

enum class Kind : std::uint8_t { null, boolean, integer, real, text, bytes, link, list, map };

struct Item {
  Kind kind = Kind::null;
  // A boolean's truth, a list's or map's length, or an integer's argument.
  std::uint64_t number = 0;
  bool negative = false;
  double real = 0;
  // Of text, bytes and links. Points into the input.
  ByteView payload;
};

// As strict as go-ipld-prime 0.24: no indefinite lengths, padded numbers, NaN or unknown tags.
class Reader {
 public:
  explicit Reader(ByteView input) : input_(input) {}

  Result<Item> next();
  // The next item, which must be of this kind.
  Result<Item> expect(Kind kind);
  Result<std::string_view> text();
  Result<Cid> link();
  Result<std::int64_t> integer();
  [[nodiscard]] ByteView rest() const { return input_; }
  // Fails if bytes are left.
  [[nodiscard]] Result<void> finish() const;

 private:
  struct Head {
    std::uint8_t major;
    std::uint8_t minor;
    std::uint64_t argument;
  };

  Result<Head> head();
  Result<Item> sized(Kind kind, std::uint64_t size);
  Result<Item> tagged(std::uint64_t tag);

  ByteView input_;
};

// The order of map keys: shorter first, then bytewise.
bool key_less(std::string_view a, std::string_view b);

void write_null(Bytes& out);
void write_boolean(Bytes& out, bool value);
void write_integer(Bytes& out, Integer value);
void write_real(Bytes& out, double value);
void write_text(Bytes& out, std::string_view text);
void write_bytes(Bytes& out, ByteView bytes);
void write_link(Bytes& out, const Cid& cid);
// The content follows each of these.
void begin_bytes(Bytes& out, std::size_t size);
void begin_list(Bytes& out, std::size_t size);
void begin_map(Bytes& out, std::size_t size);

}  // namespace dagferry::ipld::cbor
