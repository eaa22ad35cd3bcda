// Prints the least CPU seconds that a verified, encrypted copy takes on this processor: read,
// AES-GCM in TLS-sized records, loopback TCP, decrypt, write, and SHA-256. Each step has the
// fastest code that we know of, and finds its data in the cache. There is no second thread,
// handshake, framing, index or sync.
//
//   limit_probe IN OUT
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <functional>

#include "ipld/sha256.hpp"
#include "net/security/aead.hpp"

#ifdef DAGFERRY_HAS_IPSEC_MB
#define NO_COMPAT_IMB_API_053
#include <intel-ipsec-mb.h>
#endif

namespace {

using dagferry::Bytes;
using dagferry::ByteView;
using dagferry::MutableBytes;
using dagferry::net::Aead;

constexpr std::size_t record_bytes = 16 << 10;
constexpr std::size_t chunk_bytes = 256 << 10;

void require(bool holds, const char* what) {
  if (holds) return;
  std::perror(what);
  std::_Exit(1);
}

double cpu_seconds_of(const std::function<void()>& work) {
  const std::clock_t start = std::clock();
  work();
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

std::pair<int, int> connect_over_loopback() {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int listener = ::socket(AF_INET, SOCK_STREAM, 0);
  const int sender = ::socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  require(listener >= 0 && sender >= 0 && ::bind(listener, generic, size) == 0 &&
              ::listen(listener, 1) == 0 && ::getsockname(listener, generic, &size) == 0 &&
              ::connect(sender, generic, size) == 0 &&
              ::setsockopt(sender, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0,
          "loopback");
  return {sender, ::accept(listener, nullptr, nullptr)};
}

void pass_through(int sender, int receiver, MutableBytes bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(sender, bytes.data(), bytes.size(), MSG_DONTWAIT);
    const auto size = static_cast<std::size_t>(sent);
    require(sent > 0 && ::recv(receiver, bytes.data(), size, MSG_WAITALL) == sent, "loopback");
    bytes = bytes.subspan(size);
  }
}

// In place, and a record at a time. The tags do not travel, since they add only a thousandth.
void crypt(Aead& cipher, MutableBytes bytes, const std::function<void(std::size_t)>& finish) {
  for (std::size_t at = 0; at < bytes.size(); at += record_bytes) {
    cipher.begin({}, {});
    cipher.crypt(bytes.subspan(at, std::min(record_bytes, bytes.size() - at)), &bytes[at]);
    finish(at / record_bytes);
  }
}

void copy(int in, int out) {
  const auto [sender, receiver] = connect_over_loopback();
  const Bytes key(16);
  const auto sealing = dagferry::net::make_aead(EVP_aes_128_gcm(), key, Aead::Use::sealing);
  const auto opening = dagferry::net::make_aead(EVP_aes_128_gcm(), key, Aead::Use::opening);
  std::array<Aead::Tag, chunk_bytes / record_bytes> tags{};
  // AMD's Zen 3 copies several times slower to an address just behind the start of a page.
  alignas(4096) std::array<std::uint8_t, chunk_bytes> buffer{};
  while (const ssize_t size = ::read(in, buffer.data(), buffer.size())) {
    require(size > 0, "read");
    const MutableBytes chunk = MutableBytes(buffer).first(static_cast<std::size_t>(size));
    crypt(*sealing, chunk, [&](std::size_t at) { tags.at(at) = sealing->finish_sealing(); });
    pass_through(sender, receiver, chunk);
    crypt(*opening, chunk,
          [&](std::size_t at) { require(opening->finish_opening(tags.at(at)), "AES-GCM"); });
    require(::write(out, chunk.data(), chunk.size()) == size, "write");
  }
}

using Hasher = std::function<void(std::span<const ByteView>)>;

std::vector<Hasher> hashers() {
  std::vector<Hasher> all{[](std::span<const ByteView> messages) {
                            for (const ByteView one : messages) dagferry::ipld::sha256(one);
                          },
                          [](auto messages) { dagferry::ipld::sha256_each(messages); }};
#ifdef DAGFERRY_HAS_IPSEC_MB
  const bool has_sha = dagferry::ipld::Sha256Instructions::available().sha;
  const std::shared_ptr<IMB_MGR> manager(alloc_mb_mgr(has_sha ? 0 : IMB_FLAG_SHANI_OFF),
                                         free_mb_mgr);
  init_mb_mgr_auto(manager.get(), nullptr);
  all.emplace_back([manager](std::span<const ByteView> messages) {
    dagferry::ipld::Sha256 digest{};
    for (const ByteView one : messages) {
      IMB_JOB& job = *IMB_GET_NEXT_JOB(manager.get()) = {};
      job.cipher_mode = IMB_CIPHER_NULL;
      job.chain_order = IMB_ORDER_HASH_CIPHER;
      job.hash_alg = IMB_AUTH_SHA_256;
      job.src = one.data();
      job.msg_len_to_hash_in_bytes = one.size();
      job.auth_tag_output = digest.data();
      job.auth_tag_output_len_in_bytes = digest.size();
      IMB_SUBMIT_JOB(manager.get());
    }
    while (IMB_FLUSH_JOB(manager.get()) != nullptr) {
    }
    require(digest == dagferry::ipld::sha256(messages.front()), "libipsec-mb's SHA-256");
  });
#endif
  return all;
}

// The best of several tries of each hasher, on as many messages as it can take at once.
double seconds_to_hash(std::size_t size) {
  const Bytes message(32 << 10, 1);
  const std::vector<ByteView> messages(1024, message);
  double least = HUGE_VAL;
  for (const Hasher& hash : hashers()) {
    for (int tries = 0; tries < 5; ++tries)
      least = std::min(least, cpu_seconds_of([&] { hash(messages); }));
  }
  return least * static_cast<double>(size) / static_cast<double>(message.size() * messages.size());
}

}  // namespace

int main(int count, char** words) {
  const std::span arguments(words, static_cast<std::size_t>(count));
  require(arguments.size() == 3, "usage: limit_probe IN OUT");
  const int in = ::open(arguments[1], O_RDONLY);
  const int out = ::open(arguments[2], O_WRONLY | O_CREAT | O_TRUNC, 0666);
  require(in >= 0 && out >= 0, "open");
  const double copying = cpu_seconds_of([&] { copy(in, out); });
  const double hashing = seconds_to_hash(std::filesystem::file_size(arguments[1]));
  std::printf("%f to copy + %f to hash = %f\n", copying, hashing, copying + hashing);
}
