#include "net/address_book.hpp"

namespace dagferry::net {
namespace {

bool fits_entry(std::string_view text) { return text.size() <= AddressBook::entry_bytes_max; }
bool fits_entry(const Multiaddr& address) { return fits_entry(address.to_string()); }

template <typename T>
std::vector<T> first_that_fit(std::vector<T> all, std::size_t count_max) {
  std::vector<T> kept;
  for (T& one : all) {
    if (kept.size() < count_max && fits_entry(one)) kept.push_back(std::move(one));
  }
  return kept;
}

}  // namespace

void AddressBook::put(const PeerId& peer, PeerInfo info) {
  if (info.observed && !fits_entry(*info.observed)) info.observed.reset();
  entries_[peer] = {
      {info.agent.substr(0, entry_bytes_max),
       first_that_fit(std::move(info.protocols), protocols_max),
       first_that_fit(std::move(info.addresses), addresses_max), std::move(info.observed)},
      ++last_sequence_};
  if (entries_.size() <= peers_max) return;
  entries_.erase(
      std::ranges::min_element(entries_, {}, [](const auto& one) { return one.second.sequence; }));
}

const PeerInfo* AddressBook::find(const PeerId& peer) const {
  const auto found = entries_.find(peer);
  return found == entries_.end() ? nullptr : &found->second.info;
}

}  // namespace dagferry::net
