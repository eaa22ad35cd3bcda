// All use of ngtcp2 and GnuTLS. The API is that of ngtcp2 0.12, which 1.0 changed.
#include "net/quic/library.hpp"

#ifdef DAGFERRY_HAS_NGTCP2

#include <gnutls/gnutls.h>
#include <malloc.h>
#include <ngtcp2/ngtcp2_crypto.h>
#include <ngtcp2/ngtcp2_crypto_gnutls.h>

#include <map>
#include <set>

#include "base/random.hpp"
#include "base/text.hpp"
#include "ipld/block.hpp"
#include "net/quic/assertions.hpp"
#include "net/security/tls_certificate.hpp"
#include "net/session.hpp"

namespace dagferry::net::quic {
namespace {

using openssl::Owned;
using openssl::require;

constexpr std::size_t id_bytes = 8;
constexpr std::uint32_t version_1 = NGTCP2_PROTO_VER_V1;
constexpr std::string_view application_protocol = "libp2p";
constexpr const char* tls_priorities =
    "%DISABLE_TLS13_COMPAT_MODE:NORMAL:-VERS-ALL:+VERS-TLS1.3:-CIPHER-ALL:+AES-128-GCM:"
    "+AES-256-GCM:+CHACHA20-POLY1305:-GROUP-ALL:+GROUP-X25519:+GROUP-SECP256R1:+GROUP-SECP384R1";
// Go's guess. With the standard's 333 ms, a first packet that a NAT dropped would cost a second.
constexpr ngtcp2_duration round_trip_guess = 100 * NGTCP2_MILLISECONDS;
constexpr ngtcp2_duration retry_token_lifetime = 10 * NGTCP2_SECONDS;
// These bound only what waits behind a lost packet: all else is handed on at once.
constexpr std::uint64_t connection_window_bytes_initial = 2 << 20;
constexpr std::uint64_t connection_window_bytes_max = 2ULL * stream_window_bytes_max;
// From this size on, a reset looks like any other packet.
constexpr std::size_t reset_bytes_max = 43;
constexpr std::size_t reset_bytes_min =
    NGTCP2_MIN_STATELESS_RESET_RANDLEN + NGTCP2_STATELESS_RESET_TOKENLEN;

ngtcp2_tstamp to_timestamp(Instant time) {
  return static_cast<ngtcp2_tstamp>(std::chrono::nanoseconds(time.time_since_epoch()).count());
}

Duration to_duration(ngtcp2_duration nanoseconds) {
  return std::chrono::nanoseconds(static_cast<std::int64_t>(nanoseconds));
}

gnutls_datum_t to_datum(ByteView bytes) {
  return {const_cast<std::uint8_t*>(bytes.data()), static_cast<unsigned>(bytes.size())};
}

std::string_view to_text(const ngtcp2_cid& id) { return as_text({id.data, id.datalen}); }

ngtcp2_cid random_id() {
  ngtcp2_cid id{.datalen = id_bytes};
  random_bytes({id.data, id.datalen});
  return id;
}

// A path in the library's form, which points into itself.
struct StoredPath : ngtcp2_path_storage {
  StoredPath() : ngtcp2_path_storage() { ngtcp2_path_storage_zero(this); }
  explicit StoredPath(const Path& from) : StoredPath() {
    path.local.addrlen = from.local.to_socket_address(path.local.addr);
    path.remote.addrlen = from.remote.to_socket_address(path.remote.addr);
  }
  StoredPath(const StoredPath&) = delete;
  StoredPath& operator=(const StoredPath&) = delete;
};

// The system's allocator in the library's form, which counts what is in use.
// NOLINTBEGIN(cppcoreguidelines-no-malloc,cppcoreguidelines-owning-memory)
class CountingAllocator : public ngtcp2_mem {
 public:
  CountingAllocator() : ngtcp2_mem{this} {
    malloc = [](std::size_t size, void* self) { return add(std::malloc(size), self); };
    calloc = [](std::size_t count, std::size_t size, void* self) {
      return add(std::calloc(count, size), self);
    };
    realloc = [](void* block, std::size_t size, void* self) {
      return add(std::realloc(subtract(block, self), size), self);
    };
    free = [](void* block, void* self) { std::free(subtract(block, self)); };
  }
  CountingAllocator(const CountingAllocator&) = delete;
  CountingAllocator& operator=(const CountingAllocator&) = delete;

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  static void* add(void* block, void* self) {
    static_cast<CountingAllocator*>(self)->bytes_ += ::malloc_usable_size(block);
    return block;
  }
  static void* subtract(void* block, void* self) {
    static_cast<CountingAllocator*>(self)->bytes_ -= ::malloc_usable_size(block);
    return block;
  }

  std::size_t bytes_ = 0;
};
// NOLINTEND(cppcoreguidelines-no-malloc,cppcoreguidelines-owning-memory)

class Ngtcp2Library final : public Library, public std::enable_shared_from_this<Ngtcp2Library> {
 public:
  explicit Ngtcp2Library(const PrivateKey& identity);

  std::unique_ptr<Connection> connect(const Setup& setup, const PeerId& expected) override;
  Admission admit(const Setup& setup, ByteView datagram, bool must_validate, Instant now) override;
  [[nodiscard]] std::optional<Tag> route(ByteView datagram) const override;
  [[nodiscard]] Bytes stateless_reset(ByteView datagram) const override;

  void configure(gnutls_session_t session) const;
  void write_reset_token(const ngtcp2_cid& id, std::uint8_t* token) const;
  bool add_route(std::string_view id, Tag tag) { return routes_.emplace(id, tag).second; }
  void remove_route(const std::string& id) { routes_.erase(id); }

 private:
  [[nodiscard]] Bytes write_retry(const ngtcp2_pkt_hd& header, const ngtcp2_addr& remote,
                                  Instant now) const;

  Owned<gnutls_certificate_credentials_st, gnutls_certificate_free_credentials> credentials_;
  Owned<gnutls_priority_st, gnutls_priority_deinit> priorities_;
  std::array<std::uint8_t, 32> reset_secret_{};
  std::array<std::uint8_t, 32> retry_secret_{};
  std::map<std::string, Tag, std::less<>> routes_;
};

class Ngtcp2Connection final : public Connection {
 public:
  // A dialer's.
  Ngtcp2Connection(Ngtcp2Library& library, const Library::Setup& setup, const PeerId& expected);
  // A listener's. `before_retry` is the ID that the peer first sent to, if its token is valid.
  Ngtcp2Connection(Ngtcp2Library& library, const Library::Setup& setup,
                   const ngtcp2_pkt_hd& initial, const std::optional<ngtcp2_cid>& before_retry);
  // Both libraries hold our address.
  Ngtcp2Connection(const Ngtcp2Connection&) = delete;
  Ngtcp2Connection& operator=(const Ngtcp2Connection&) = delete;
  ~Ngtcp2Connection() override {
    for (const std::string& id : ids_) library_->remove_route(id);
    std::ignore = catch_assertion([this] {
      connection_.reset();
      return 0;
    });
  }

  Result<bool> read(const Path& path, ByteView datagram, Instant now) override;
  Result<Written> write(const Offer& offer, MutableBytes out, Instant now) override;
  Result<void> handle_timeout(Instant now) override {
    return check(call(ngtcp2_conn_handle_expiry, to_timestamp(now)));
  }
  [[nodiscard]] Instant poll_timeout() const override {
    const ngtcp2_tstamp expiry = ngtcp2_conn_get_expiry(get());
    return expiry >= to_timestamp(never) ? never : Instant(to_duration(expiry));
  }
  std::size_t write_close(bool is_refusal, MutableBytes out, Instant now) override;
  [[nodiscard]] Path written_path() const override {
    return {Endpoint::of(written_.path.local.addr), Endpoint::of(written_.path.remote.addr)};
  }
  [[nodiscard]] std::size_t burst_bytes() const override {
    return ngtcp2_conn_get_send_quantum(get());
  }
  void end_burst(Instant now) override {
    // A pause that is computed from the guessed round trip would hold up the handshake.
    if (is_established_) ngtcp2_conn_update_pkt_tx_time(get(), to_timestamp(now));
  }

  [[nodiscard]] const PeerId* peer() const override { return is_established_ ? &*peer_ : nullptr; }
  [[nodiscard]] Endpoint remote() const override {
    return Endpoint::of(ngtcp2_conn_get_path(get())->remote.addr);
  }
  [[nodiscard]] bool has_sent(ByteView start) const override {
    return as_text(start).contains(to_text(*ngtcp2_conn_get_dcid(get())));
  }
  [[nodiscard]] Duration round_trip() const override {
    const ngtcp2_conn_stat all = statistics();
    return to_duration(std::min(all.min_rtt, all.smoothed_rtt));
  }
  [[nodiscard]] bool is_unanswered() const override { return statistics().pto_count > 0; }
  [[nodiscard]] std::size_t held_bytes() const override { return allocator_.bytes(); }
  void set_ping_interval(Duration interval) override {
    ngtcp2_conn_set_keep_alive_timeout(get(), to_timestamp(Instant(interval)));
  }

  bool open_stream() override {
    WireId id = 0;
    return call(ngtcp2_conn_open_bidi_stream, &id, nullptr) == 0;
  }
  // In this order, STOP_SENDING leaves before RESET_STREAM. ngtcp2 never answers for a stream whose
  // first frame is a reset, so we would keep that stream for good.
  void reset_stream(WireId id, std::uint64_t code) override {
    require(call(ngtcp2_conn_shutdown_stream_write, id, code) != NGTCP2_ERR_NOMEM);
    require(call(ngtcp2_conn_shutdown_stream_read, id, code) != NGTCP2_ERR_NOMEM);
  }
  void grant_credit(WireId id, std::size_t bytes) override {
    require(call(ngtcp2_conn_extend_max_stream_offset, id, bytes) != NGTCP2_ERR_NOMEM);
  }
  void grant_streams(std::size_t count) override {
    ngtcp2_conn_extend_max_streams_bidi(get(), count);
  }
  [[nodiscard]] std::uint64_t send_credit(WireId id) const override {
    return ngtcp2_conn_get_max_stream_data_left(get(), id);
  }

 private:
  static Ngtcp2Connection& of(void* self) { return *static_cast<Ngtcp2Connection*>(self); }
  [[nodiscard]] ngtcp2_conn* get() const { return connection_.get(); }
  // For each function of the library that changes the connection. After a failed assertion, they
  // all give an error, which the next read or write reports.
  template <typename Function, typename... Arguments>
  std::ptrdiff_t call(Function function, Arguments... arguments) {
    if (is_broken_) return NGTCP2_ERR_DROP_CONN;
    const auto status = catch_assertion([&] { return function(get(), arguments...); });
    if (status) return *status;
    is_broken_ = true;
    cause_ = status.error();
    return NGTCP2_ERR_DROP_CONN;
  }
  [[nodiscard]] ngtcp2_conn_stat statistics() const {
    ngtcp2_conn_stat all;
    ngtcp2_conn_get_conn_stat(get(), &all);
    return all;
  }

  static ngtcp2_settings settings();
  [[nodiscard]] ngtcp2_transport_params parameters() const;
  static ngtcp2_callbacks callbacks();
  static void add_crypto_callbacks(ngtcp2_callbacks& all);
  static void add_stream_callbacks(ngtcp2_callbacks& all);
  void start_tls(ngtcp2_conn* made);
  Result<PeerId> verify_peer() const;
  bool finish_handshake();
  bool add_id(const ngtcp2_cid& id);
  ngtcp2_cid make_id();
  Result<void> check(std::ptrdiff_t status);
  [[nodiscard]] Error explain(int status) const;
  [[nodiscard]] Error explain_close() const;

  // The callback that decrypts is not told of its connection.
  static inline thread_local bool has_decrypted = false;

  std::shared_ptr<Ngtcp2Library> library_;
  Library::Setup setup_;
  std::optional<PeerId> expected_;
  ngtcp2_crypto_conn_ref reference_{
      [](ngtcp2_crypto_conn_ref* reference) { return of(reference->user_data).get(); }, this};
  Owned<gnutls_session_int, gnutls_deinit> tls_;
  CountingAllocator allocator_;
  Owned<ngtcp2_conn, ngtcp2_conn_del> connection_;
  std::set<std::string> ids_;
  StoredPath written_;
  std::optional<PeerId> peer_;
  bool is_established_ = false;
  bool is_broken_ = false;
  // The library's error that ended the connection, and our own reason behind it.
  int status_ = 0;
  std::optional<Error> cause_;
};

Ngtcp2Connection::Ngtcp2Connection(Ngtcp2Library& library, const Library::Setup& setup,
                                   const PeerId& expected)
    : library_(library.shared_from_this()), setup_(setup), expected_(expected) {
  const ngtcp2_cid theirs = random_id();
  const ngtcp2_cid ours = make_id();
  const StoredPath path(setup.path);
  const ngtcp2_callbacks all = callbacks();
  const ngtcp2_settings chosen = settings();
  const ngtcp2_transport_params offered = parameters();
  ngtcp2_conn* made = nullptr;
  require(ngtcp2_conn_client_new(&made, &theirs, &ours, &path.path, version_1, &all, &chosen,
                                 &offered, &allocator_, this) == 0);
  start_tls(made);
}

Ngtcp2Connection::Ngtcp2Connection(Ngtcp2Library& library, const Library::Setup& setup,
                                   const ngtcp2_pkt_hd& initial,
                                   const std::optional<ngtcp2_cid>& before_retry)
    : library_(library.shared_from_this()), setup_(setup) {
  add_id(initial.dcid);
  const ngtcp2_cid ours = make_id();
  const StoredPath path(setup.path);
  const ngtcp2_callbacks all = callbacks();
  ngtcp2_settings chosen = settings();
  ngtcp2_transport_params offered = parameters();
  offered.original_dcid = before_retry.value_or(initial.dcid);
  if (before_retry) {
    chosen.token = initial.token;
    offered.retry_scid = initial.dcid;
    offered.retry_scid_present = 1;
  }
  library.write_reset_token(ours, offered.stateless_reset_token);
  offered.stateless_reset_token_present = 1;
  ngtcp2_conn* made = nullptr;
  require(ngtcp2_conn_server_new(&made, &initial.scid, &ours, &path.path, version_1, &all, &chosen,
                                 &offered, &allocator_, this) == 0);
  start_tls(made);
}

// The host has the deadline for the handshake, and the session that for silence.
ngtcp2_settings Ngtcp2Connection::settings() {
  ngtcp2_settings chosen;
  ngtcp2_settings_default(&chosen);
  chosen.initial_rtt = round_trip_guess;
  chosen.handshake_timeout = UINT64_MAX;
  chosen.max_tx_udp_payload_size = datagram_bytes_max;
  chosen.max_window = connection_window_bytes_max;
  return chosen;
}

ngtcp2_transport_params Ngtcp2Connection::parameters() const {
  ngtcp2_transport_params offered;
  ngtcp2_transport_params_default(&offered);
  offered.initial_max_stream_data_bidi_local = opening_credit_bytes;
  offered.initial_max_stream_data_bidi_remote = opening_credit_bytes;
  offered.initial_max_data = connection_window_bytes_initial;
  offered.initial_max_streams_bidi = std::min<std::uint64_t>(setup_.inbound_streams_max, 1U << 30U);
  offered.active_connection_id_limit = 4;
  return offered;
}

ngtcp2_callbacks Ngtcp2Connection::callbacks() {
  ngtcp2_callbacks all{};
  add_crypto_callbacks(all);
  add_stream_callbacks(all);
  all.rand = [](std::uint8_t* out, std::size_t size, const ngtcp2_rand_ctx*) {
    random_bytes({out, size});
  };
  all.get_new_connection_id = [](ngtcp2_conn*, ngtcp2_cid* id, std::uint8_t* token, std::size_t,
                                 void* self) {
    *id = of(self).make_id();
    of(self).library_->write_reset_token(*id, token);
    return 0;
  };
  all.remove_connection_id = [](ngtcp2_conn*, const ngtcp2_cid* id, void* self) {
    const std::string text(to_text(*id));
    if (of(self).ids_.erase(text) > 0) of(self).library_->remove_route(text);
    return 0;
  };
  all.recv_stateless_reset = [](ngtcp2_conn*, const ngtcp2_pkt_stateless_reset*, void* self) {
    of(self).cause_ = {ErrorCode::disconnected, "the peer no longer knows the connection"};
    return 0;
  };
  return all;
}

void Ngtcp2Connection::add_crypto_callbacks(ngtcp2_callbacks& all) {
  all.client_initial = ngtcp2_crypto_client_initial_cb;
  all.recv_client_initial = ngtcp2_crypto_recv_client_initial_cb;
  all.recv_retry = ngtcp2_crypto_recv_retry_cb;
  all.version_negotiation = ngtcp2_crypto_version_negotiation_cb;
  all.get_path_challenge_data = ngtcp2_crypto_get_path_challenge_data_cb;
  all.update_key = ngtcp2_crypto_update_key_cb;
  all.delete_crypto_aead_ctx = ngtcp2_crypto_delete_crypto_aead_ctx_cb;
  all.delete_crypto_cipher_ctx = ngtcp2_crypto_delete_crypto_cipher_ctx_cb;
  all.hp_mask = ngtcp2_crypto_hp_mask_cb;
  all.encrypt = ngtcp2_crypto_encrypt_cb;
  all.decrypt = [](auto... arguments) {
    const int status = ngtcp2_crypto_decrypt_cb(arguments...);
    has_decrypted = has_decrypted || status == 0;
    return status;
  };
  // TLS has nothing more to tell us after the handshake, and a KeyUpdate would fail an assertion.
  all.recv_crypto_data = [](ngtcp2_conn* connection, auto... arguments) {
    if (ngtcp2_conn_get_handshake_completed(connection) != 0) return 0;
    return ngtcp2_crypto_recv_crypto_data_cb(connection, arguments...);
  };
  all.handshake_completed = [](ngtcp2_conn*, void* self) {
    return of(self).finish_handshake() ? 0 : NGTCP2_ERR_CALLBACK_FAILURE;
  };
}

void Ngtcp2Connection::add_stream_callbacks(ngtcp2_callbacks& all) {
  all.stream_open = [](ngtcp2_conn*, WireId id, void* self) {
    if (!of(self).is_established_) return NGTCP2_ERR_CALLBACK_FAILURE;
    of(self).setup_.events->on_opened(id);
    return 0;
  };
  all.recv_stream_data = [](ngtcp2_conn* connection, std::uint32_t flags, WireId id, std::uint64_t,
                            const std::uint8_t* data, std::size_t size, void* self, void*) {
    ngtcp2_conn_extend_max_offset(connection, size);
    of(self).setup_.events->on_data(id, {data, size}, (flags & NGTCP2_STREAM_DATA_FLAG_FIN) != 0);
    return 0;
  };
  all.stream_reset = [](ngtcp2_conn*, WireId id, std::uint64_t, std::uint64_t code, void* self,
                        void*) {
    of(self).setup_.events->on_reset(id, code);
    return 0;
  };
  all.acked_stream_data_offset = [](ngtcp2_conn*, WireId id, std::uint64_t, std::uint64_t size,
                                    void* self, void*) {
    of(self).setup_.events->on_acknowledged(id, size);
    return 0;
  };
  all.extend_max_stream_data = [](ngtcp2_conn*, WireId id, std::uint64_t limit, void* self, void*) {
    of(self).setup_.events->on_credit(id, limit);
    return 0;
  };
  all.stream_close = [](ngtcp2_conn*, std::uint32_t flags, WireId id, std::uint64_t code,
                        void* self, void*) {
    const bool has_code = (flags & NGTCP2_STREAM_CLOSE_FLAG_APP_ERROR_CODE_SET) != 0;
    of(self).setup_.events->on_closed(id, has_code ? code : 0);
    return 0;
  };
}

void Ngtcp2Connection::start_tls(ngtcp2_conn* made) {
  connection_.reset(made);
  gnutls_session_t session = nullptr;
  const unsigned role = expected_ ? GNUTLS_CLIENT | GNUTLS_FORCE_CLIENT_CERT : GNUTLS_SERVER;
  require(gnutls_init(&session, role | GNUTLS_NO_TICKETS | GNUTLS_KEY_SHARE_TOP) == 0);
  tls_.reset(session);
  require((expected_ ? ngtcp2_crypto_gnutls_configure_client_session(session)
                     : ngtcp2_crypto_gnutls_configure_server_session(session)) == 0);
  library_->configure(session);
  if (!expected_) gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUIRE);
  gnutls_session_set_ptr(session, &reference_);
  // Stands in for chain verification: libp2p has no authorities.
  gnutls_session_set_verify_function(session, [](gnutls_session_t tls) {
    Ngtcp2Connection& self =
        of(static_cast<ngtcp2_crypto_conn_ref*>(gnutls_session_get_ptr(tls))->user_data);
    const Result<PeerId> peer = self.verify_peer();
    if (peer) self.peer_ = *peer;
    if (!peer) self.cause_ = peer.error();
    return peer ? 0 : GNUTLS_E_CERTIFICATE_ERROR;
  });
  ngtcp2_conn_set_tls_native_handle(made, session);
}

Result<PeerId> Ngtcp2Connection::verify_peer() const {
  unsigned count = 0;
  const gnutls_datum_t* chain = gnutls_certificate_get_peers(tls_.get(), &count);
  if (chain == nullptr || count != 1) {
    return fail(ErrorCode::protocol, "the peer sent {} TLS certificates, and not one", count);
  }
  const unsigned char* der = chain->data;
  const Owned<X509, X509_free> certificate(d2i_X509(nullptr, &der, chain->size));
  if (!certificate) {
    return fail(ErrorCode::protocol, "the peer's TLS certificate is malformed: {}",
                openssl::take_error());
  }
  PeerId peer = TRY(verify_certificate(certificate.get(), setup_.calendar_time));
  if (!expected_ || peer == *expected_) return peer;
  return fail(ErrorCode::wrong_peer, "wrong peer ID: expected {}, but {} answers there",
              expected_->to_string(), peer.to_string());
}

bool Ngtcp2Connection::finish_handshake() {
  gnutls_datum_t protocol{};
  is_established_ = peer_ && gnutls_alpn_get_selected_protocol(tls_.get(), &protocol) == 0 &&
                    as_text({protocol.data, protocol.size}) == application_protocol;
  if (!is_established_) cause_ = {ErrorCode::protocol, "the peer speaks QUIC, but not libp2p"};
  return is_established_;
}

bool Ngtcp2Connection::add_id(const ngtcp2_cid& id) {
  if (!library_->add_route(to_text(id), setup_.tag)) return false;
  ids_.emplace(to_text(id));
  return true;
}

ngtcp2_cid Ngtcp2Connection::make_id() {
  ngtcp2_cid id = random_id();
  while (!add_id(id)) id = random_id();
  return id;
}

Result<bool> Ngtcp2Connection::read(const Path& path, ByteView datagram, Instant now) {
  // A dialer has one path, whichever of its addresses the system sends from.
  const StoredPath stored({expected_ ? setup_.path.local : path.local, path.remote});
  has_decrypted = false;
  TRY(check(call(ngtcp2_conn_read_pkt_versioned, &stored.path, NGTCP2_PKT_INFO_VERSION, nullptr,
                 datagram.data(), datagram.size(), to_timestamp(now))));
  return has_decrypted;
}

Result<Connection::Written> Ngtcp2Connection::write(const Offer& offer, MutableBytes out,
                                                    Instant now) {
  using enum Written::Outcome;
  const ngtcp2_vec data{const_cast<std::uint8_t*>(offer.data.data()), offer.data.size()};
  const std::uint32_t flags =
      NGTCP2_WRITE_STREAM_FLAG_MORE | (offer.is_last ? NGTCP2_WRITE_STREAM_FLAG_FIN : 0);
  ngtcp2_ssize taken = -1;
  const ngtcp2_ssize size = call(ngtcp2_conn_writev_stream_versioned, &written_.path,
                                 NGTCP2_PKT_INFO_VERSION, nullptr, out.data(), out.size(), &taken,
                                 flags, offer.id, &data, data.len > 0 ? 1U : 0U, to_timestamp(now));
  if (size == NGTCP2_ERR_STREAM_DATA_BLOCKED) return Written{lacks_credit};
  if (size == NGTCP2_ERR_STREAM_SHUT_WR || size == NGTCP2_ERR_STREAM_NOT_FOUND) {
    return Written{stopped};
  }
  Written written{has_room};
  if (size != NGTCP2_ERR_WRITE_MORE) {
    TRY(check(size));
    written = {done, static_cast<std::size_t>(size)};
  }
  if (taken >= 0) written.taken = static_cast<std::size_t>(taken);
  return written;
}

std::size_t Ngtcp2Connection::write_close(bool is_refusal, MutableBytes out, Instant now) {
  ngtcp2_connection_close_error why;
  ngtcp2_connection_close_error_default(&why);
  switch (status_) {
    case NGTCP2_ERR_DRAINING:
    case NGTCP2_ERR_DROP_CONN:
    case NGTCP2_ERR_IDLE_CLOSE:
    case NGTCP2_ERR_RECV_VERSION_NEGOTIATION:
    case NGTCP2_ERR_RETRY:
      return 0;
    case NGTCP2_ERR_CRYPTO:
      why.error_code = NGTCP2_CRYPTO_ERROR | ngtcp2_conn_get_tls_alert(get());
      break;
    case 0:
      if (is_refusal) why.error_code = NGTCP2_CONNECTION_REFUSED;
      if (is_established_) ngtcp2_connection_close_error_set_application_error(&why, 0, nullptr, 0);
      break;
    default:
      why.error_code = ngtcp2_err_infer_quic_transport_error_code(status_);
  }
  const ngtcp2_ssize size =
      call(ngtcp2_conn_write_connection_close_versioned, &written_.path, NGTCP2_PKT_INFO_VERSION,
           nullptr, out.data(), out.size(), &why, to_timestamp(now));
  return static_cast<std::size_t>(std::max<ngtcp2_ssize>(size, 0));
}

Result<void> Ngtcp2Connection::check(std::ptrdiff_t status) {
  if (status >= 0) return {};
  status_ = static_cast<int>(status);
  return std::unexpected(cause_.value_or(explain(status_)));
}

const char* name_of_alert(std::uint64_t alert) {
  const char* name = gnutls_alert_get_name(static_cast<gnutls_alert_description_t>(alert & 0xffU));
  return name != nullptr ? name : "no reason given";
}

Error Ngtcp2Connection::explain(int status) const {
  switch (status) {
    case NGTCP2_ERR_DRAINING:
      return explain_close();
    case NGTCP2_ERR_IDLE_CLOSE:
      return {ErrorCode::disconnected, "the peer was silent for longer than its own idle timeout"};
    case NGTCP2_ERR_RECV_VERSION_NEGOTIATION:
      return {ErrorCode::protocol, "the peer does not speak version 1 of QUIC"};
    case NGTCP2_ERR_CRYPTO:
      return make_error(ErrorCode::protocol, "the TLS handshake failed: {}",
                        name_of_alert(ngtcp2_conn_get_tls_alert(get())));
    default:
      return make_error(ErrorCode::protocol, "the QUIC connection failed with {}",
                        ngtcp2_strerror(status));
  }
}

Error Ngtcp2Connection::explain_close() const {
  ngtcp2_connection_close_error why;
  ngtcp2_conn_get_connection_close_error(get(), &why);
  if (why.type == NGTCP2_CONNECTION_CLOSE_ERROR_CODE_TYPE_TRANSPORT) {
    if (why.error_code == NGTCP2_CONNECTION_REFUSED) {
      return {ErrorCode::unreachable, "the peer refused the connection"};
    }
    if ((why.error_code & ~0xffULL) == NGTCP2_CRYPTO_ERROR) {
      return make_error(ErrorCode::protocol, "the peer ended the TLS handshake: {}",
                        name_of_alert(why.error_code));
    }
  }
  Error error{ErrorCode::disconnected, "the peer closed the connection"};
  if (why.error_code != 0) error.message += fmt::format(" with code {:#x}", why.error_code);
  return error;
}

Ngtcp2Library::Ngtcp2Library(const PrivateKey& identity) {
  gnutls_priority_t priorities = nullptr;
  require(gnutls_priority_init(&priorities, tls_priorities, nullptr) == 0);
  priorities_.reset(priorities);
  gnutls_certificate_credentials_t credentials = nullptr;
  require(gnutls_certificate_allocate_credentials(&credentials) == 0);
  credentials_.reset(credentials);
  gnutls_certificate_set_flags(credentials, GNUTLS_CERTIFICATE_SKIP_KEY_CERT_MATCH);

  const Certificate made = make_certificate(identity);
  const Bytes certificate_der = openssl::to_der<X509>(i2d_X509, made.x509.get());
  const Bytes key_der = openssl::to_der<EVP_PKEY>(i2d_PrivateKey, made.key.get());
  const gnutls_datum_t certificate = to_datum(certificate_der);
  const gnutls_datum_t key = to_datum(key_der);
  require(gnutls_certificate_set_x509_key_mem(credentials, &certificate, &key,
                                              GNUTLS_X509_FMT_DER) == 0);

  Bytes seed = to_bytes(as_bytes("dagferry QUIC stateless reset:"));
  append(seed, identity.encoded());
  copy_bytes(ipld::sha256(seed), reset_secret_);
  random_bytes(retry_secret_);
}

void Ngtcp2Library::configure(gnutls_session_t session) const {
  const gnutls_datum_t protocol = to_datum(as_bytes(application_protocol));
  require(gnutls_priority_set(session, priorities_.get()) == 0 &&
          gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, credentials_.get()) == 0 &&
          gnutls_alpn_set_protocols(session, &protocol, 1, GNUTLS_ALPN_MANDATORY) == 0);
  // GnuTLS would measure it on the real clock.
  gnutls_handshake_set_timeout(session, 0);
}

void Ngtcp2Library::write_reset_token(const ngtcp2_cid& id, std::uint8_t* token) const {
  require(ngtcp2_crypto_generate_stateless_reset_token(token, reset_secret_.data(),
                                                       reset_secret_.size(), &id) == 0);
}

std::unique_ptr<Connection> Ngtcp2Library::connect(const Setup& setup, const PeerId& expected) {
  return std::make_unique<Ngtcp2Connection>(*this, setup, expected);
}

// The caller has seen to it that the datagram is larger than the answer.
Bytes write_version_negotiation(const ngtcp2_version_cid& ids) {
  Bytes out(NGTCP2_MAX_UDP_PAYLOAD_SIZE);
  const ngtcp2_ssize size = ngtcp2_pkt_write_version_negotiation(
      out.data(), out.size(), 0, ids.scid, ids.scidlen, ids.dcid, ids.dcidlen, &version_1, 1);
  out.resize(static_cast<std::size_t>(std::max<ngtcp2_ssize>(size, 0)));
  return out;
}

Library::Admission Ngtcp2Library::admit(const Setup& setup, ByteView datagram, bool must_validate,
                                        Instant now) {
  if (datagram.size() < NGTCP2_MAX_UDP_PAYLOAD_SIZE) return {};
  ngtcp2_version_cid ids{};
  const int status =
      ngtcp2_pkt_decode_version_cid(&ids, datagram.data(), datagram.size(), id_bytes);
  if ((status != 0 && status != NGTCP2_ERR_VERSION_NEGOTIATION) || ids.version == 0) return {};
  if (ids.version != version_1) return {.reply = write_version_negotiation(ids)};
  ngtcp2_pkt_hd header{};
  if (ngtcp2_accept(&header, datagram.data(), datagram.size()) != 0) return {};

  const StoredPath path(setup.path);
  const ngtcp2_addr& remote = path.path.remote;
  std::optional<ngtcp2_cid> before_retry;
  if (ngtcp2_cid id{};
      header.token.len > 0 && ngtcp2_crypto_verify_retry_token(
                                  &id, header.token.base, header.token.len, retry_secret_.data(),
                                  retry_secret_.size(), version_1, remote.addr, remote.addrlen,
                                  &header.dcid, retry_token_lifetime, to_timestamp(now)) == 0) {
    before_retry = id;
  } else if (header.dcid.datalen < NGTCP2_MIN_INITIAL_DCIDLEN) {
    return {};
  } else if (must_validate) {
    return {.reply = write_retry(header, remote, now)};
  }
  return {std::make_unique<Ngtcp2Connection>(*this, setup, header, before_retry),
          before_retry.has_value()};
}

Bytes Ngtcp2Library::write_retry(const ngtcp2_pkt_hd& header, const ngtcp2_addr& remote,
                                 Instant now) const {
  const ngtcp2_cid next = random_id();
  std::array<std::uint8_t, NGTCP2_CRYPTO_MAX_RETRY_TOKENLEN> token{};
  const ngtcp2_ssize token_size = ngtcp2_crypto_generate_retry_token(
      token.data(), retry_secret_.data(), retry_secret_.size(), version_1, remote.addr,
      remote.addrlen, &next, &header.dcid, to_timestamp(now));
  require(token_size > 0);
  Bytes out(NGTCP2_MAX_UDP_PAYLOAD_SIZE);
  const ngtcp2_ssize size =
      ngtcp2_crypto_write_retry(out.data(), out.size(), version_1, &header.scid, &next,
                                &header.dcid, token.data(), static_cast<std::size_t>(token_size));
  out.resize(static_cast<std::size_t>(std::max<ngtcp2_ssize>(size, 0)));
  return out;
}

std::optional<Tag> Ngtcp2Library::route(ByteView datagram) const {
  ngtcp2_version_cid ids{};
  if (datagram.empty() ||
      ngtcp2_pkt_decode_version_cid(&ids, datagram.data(), datagram.size(), id_bytes) != 0) {
    return std::nullopt;
  }
  const auto found = routes_.find(as_text({ids.dcid, ids.dcidlen}));
  return found != routes_.end() ? std::optional(found->second) : std::nullopt;
}

// It is smaller than its cause, so two nodes answer each other at most twice.
Bytes Ngtcp2Library::stateless_reset(ByteView datagram) const {
  if (datagram.size() <= reset_bytes_min) return {};
  ngtcp2_cid id{};
  ngtcp2_cid_init(&id, &datagram[1], id_bytes);
  std::array<std::uint8_t, NGTCP2_STATELESS_RESET_TOKENLEN> token{};
  write_reset_token(id, token.data());
  Bytes out(datagram.size() > reset_bytes_max ? reset_bytes_max : reset_bytes_min);
  Bytes noise(out.size() - token.size());
  random_bytes(noise);
  require(ngtcp2_pkt_write_stateless_reset(out.data(), out.size(), token.data(), noise.data(),
                                           noise.size()) == std::ssize(out));
  return out;
}

}  // namespace

Result<void> check_built_in() { return {}; }

std::shared_ptr<Library> make_library(const PrivateKey& identity) {
  return std::make_shared<Ngtcp2Library>(identity);
}

}  // namespace dagferry::net::quic

#else

namespace dagferry::net::quic {

Result<void> check_built_in() {
  return fail(ErrorCode::invalid_argument,
              "this dagferry was built without QUIC; use a TCP address, or build it with ngtcp2");
}

std::shared_ptr<Library> make_library(const PrivateKey& /*identity*/) { return nullptr; }

}  // namespace dagferry::net::quic

#endif
