// The least work that a verified, encrypted copy takes: read, AES-GCM in TLS-sized records,
// loopback TCP, decrypt, SHA-256, write. There is no handshake, framing, index or sync.
//
//   limit_probe IN OUT
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/evp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>
#include <semaphore>
#include <span>
#include <thread>
#include <vector>

namespace {

using Bytes = std::span<unsigned char>;

constexpr std::size_t record_bytes = 16 << 10;
constexpr std::size_t tag_bytes = 16;
constexpr std::size_t chunk_bytes = 256 << 10;
constexpr std::size_t chunks_in_flight = 8;

void require(bool holds, const char* what) {
  if (holds) return;
  std::perror(what);
  std::_Exit(1);
}

std::size_t sealed_size(std::size_t plain_size) {
  return plain_size + ((plain_size + record_bytes - 1) / record_bytes * tag_bytes);
}

void transfer_all(auto move_some, int descriptor, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t count = move_some(descriptor, bytes.data(), bytes.size());
    require(count > 0, "read or write");
    bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

class Records {
 public:
  explicit Records(bool sealing) : sealing_(sealing) {
    const std::array<unsigned char, 16> key{};
    require(EVP_CipherInit_ex(context_.get(), EVP_aes_128_gcm(), nullptr, key.data(), nullptr,
                              sealing ? 1 : 0) == 1,
            "AES-GCM");
  }

  // Fills one from the other.
  void convert(Bytes plain, Bytes sealed) {
    while (!plain.empty()) {
      const std::size_t size = std::min(plain.size(), record_bytes);
      convert_one(plain.first(size), sealed.first(size), sealed.subspan(size).data());
      plain = plain.subspan(size);
      sealed = sealed.subspan(size + tag_bytes);
    }
  }

 private:
  void convert_one(Bytes plain, Bytes sealed, unsigned char* tag) {
    EVP_CIPHER_CTX* context = context_.get();
    std::array<unsigned char, 12> nonce{};
    std::memcpy(nonce.data(), &++count_, sizeof count_);
    int size = 0;
    require(
        EVP_CipherInit_ex(context, nullptr, nullptr, nullptr, nonce.data(), -1) == 1 &&
            EVP_CipherUpdate(context, (sealing_ ? sealed : plain).data(), &size,
                             (sealing_ ? plain : sealed).data(),
                             static_cast<int>(plain.size())) == 1 &&
            (sealing_ ||
             EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, tag_bytes, tag) == 1) &&
            EVP_CipherFinal_ex(context, tag, &size) == 1 &&
            (!sealing_ || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, tag_bytes, tag) == 1),
        "AES-GCM");
  }

  bool sealing_;
  std::uint64_t count_ = 0;
  std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> context_{EVP_CIPHER_CTX_new(),
                                                                      EVP_CIPHER_CTX_free};
};

void send_file(int file, int socket, std::size_t size) {
  Records records(true);
  std::vector<unsigned char> plain(chunk_bytes);
  std::vector<unsigned char> sealed(sealed_size(chunk_bytes));
  for (std::size_t at = 0; at < size; at += chunk_bytes) {
    const Bytes chunk = Bytes(plain).first(std::min(chunk_bytes, size - at));
    transfer_all(::read, file, chunk);
    records.convert(chunk, sealed);
    transfer_all(::write, socket, Bytes(sealed).first(sealed_size(chunk.size())));
  }
}

// One thread decrypts, and another hashes and writes.
void receive_file(int socket, int file, std::size_t size) {
  std::vector<unsigned char> ring(chunks_in_flight * chunk_bytes);
  const auto chunk_at = [&](std::size_t at) {
    return Bytes(ring).subspan(at % ring.size(), std::min(chunk_bytes, size - at));
  };
  std::counting_semaphore<> filled(0);
  std::counting_semaphore<> vacant(chunks_in_flight);
  const std::jthread writer([&] {
    std::array<unsigned char, 32> digest{};
    for (std::size_t at = 0; at < size; at += chunk_bytes) {
      filled.acquire();
      const Bytes chunk = chunk_at(at);
      require(EVP_Digest(chunk.data(), chunk.size(), digest.data(), nullptr, EVP_sha256(),
                         nullptr) == 1,
              "SHA-256");
      transfer_all(::write, file, chunk);
      vacant.release();
    }
  });
  Records records(false);
  std::vector<unsigned char> sealed(sealed_size(chunk_bytes));
  for (std::size_t at = 0; at < size; at += chunk_bytes) {
    transfer_all(::read, socket, Bytes(sealed).first(sealed_size(chunk_at(at).size())));
    vacant.acquire();
    records.convert(chunk_at(at), sealed);
    filled.release();
  }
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

}  // namespace

int main(int count, char** words) {
  const std::span arguments(words, static_cast<std::size_t>(count));
  require(arguments.size() == 3, "usage: limit_probe IN OUT");
  const int in = ::open(arguments[1], O_RDONLY);
  const int out = ::open(arguments[2], O_WRONLY | O_CREAT | O_TRUNC, 0666);
  require(in >= 0 && out >= 0, "open");
  const std::size_t size = std::filesystem::file_size(arguments[1]);
  const auto [sender, receiver] = connect_over_loopback();
  const std::jthread sending(send_file, in, sender, size);
  receive_file(receiver, out, size);
}
