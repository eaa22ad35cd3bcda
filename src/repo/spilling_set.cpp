#include "repo/spilling_set.hpp"

#include "base/varint.hpp"

namespace dagferry::repo {

Result<std::optional<ipld::Extent>> SpillingSet::find(const ipld::SeenKey& key) {
  std::optional<ipld::Extent> found = recent_.find(key);
  if (found || !spilled_) return found;
  TRY(spilled_->find(key.high, [&](const Record& record) {
    if (found || !equal(record.key, big_endian_word(key.low))) return !found;
    ByteView value = record.value;
    const std::uint64_t loads = read_varint(value).value_or(0);
    found = {loads, read_varint(value).value_or(0)};
    return false;
  }));
  return found;
}

Result<void> SpillingSet::insert(const ipld::SeenKey& key, const ipld::Extent& extent) {
  if (recent_.size() >= capacity_) TRY(spill());
  recent_.insert(key, extent);
  return {};
}

Result<void> SpillingSet::spill() {
  if (!scratch_) scratch_ = std::make_unique<Database>(TRY(repo_->open_scratch(RunTable::schema)));
  RunTable& table = spilled_ ? *spilled_ : spilled_.emplace(*scratch_, capacity_ / 2);
  Records records;
  Bytes value;
  for (const auto& [key, extent] : recent_.drain()) {
    value.clear();
    append_varint(value, extent.loads);
    append_varint(value, extent.bytes);
    records.add({key.high, big_endian_word(key.low), value});
  }
  TRY(table.transaction([&] { return table.add(std::move(records)); }));
  return table.tidy();
}

}  // namespace dagferry::repo
