// A Download's wait for modes and dates, which must be known before any file is made.
#include "base/limits.hpp"
#include "proto/graphsync/download.hpp"

namespace dagferry::graphsync {

Result<void> Download::open_attributes() {
  storage::Destination& destination = walk_.destination();
  const std::uint64_t codec = attribute_request_.root.codec();
  if (!destination.wants_attributes() ||
      (codec != ipld::codec::dag_pb && codec != ipld::codec::raw))
    return {};
  if (refreshes_attributes_ || !has_peer_) return want_attributes();
  const Cid& stored = walk_.earlier_attributes();
  if (!stored.empty()) {
    if (TRY(HeldAttributes(store(), destination.make_set()).is_whole(stored))) return {};
  } else if (walk_.expects_holes()) {
    // An output that is whole needs no source.
    asks_attributes_at_gap_ = true;
    return {};
  }
  return want_attributes();
}

Result<void> Download::want_attributes() {
  awaited_attributes_.emplace(AwaitedAttributes{.sources_have_none = !has_peer_});
  if (!has_peer_) return {};
  AttributeRequest& request = report_.attributes.request.emplace(attribute_request_);
  if (!may_hold_others_) {
    request.choices = {LinkChoice::send_rest};
  } else if (store().find(request.root, storage::read_never).value_or(std::nullopt)) {
    request.choices = {LinkChoice::send};
  } else {
    // The top folder of another tree nearly always has other dates.
    request.choices = {LinkChoice::send, LinkChoice::send};
  }
  return {};
}

Result<void> Download::take_in(AttributeInput input) {
  if (!awaited_attributes_) return {};
  if (input.are_lost) {
    return fail(ErrorCode::peer_failed,
                "no source is left that has the modes and dates of the files");
  }
  if (input.has_none) awaited_attributes_->sources_have_none = true;
  std::optional<AttributeDownload>& download = awaited_attributes_->download;
  if (!input.first_choices.empty()) {
    AttributeRequest request = attribute_request_;
    request.choices = std::move(input.first_choices);
    download.emplace(std::move(request), store(), walk_.destination().make_set(),
                     std::min(quota_.value_or(UINT64_MAX), limits::attribute_bytes));
  }
  if (!download || input.bytes.empty()) return {};
  if (const auto taken = download->take(input.bytes, report_.attributes.choices); !taken) {
    const auto error = fail("cannot get the modes and dates of the files", taken.error());
    if (error.error().code != ErrorCode::corrupt) return error;
    report_.attributes.fault = error.error();
    download.reset();
    return {};
  }
  report_.progressed = true;
  // Saved as late as possible, since the collector knows of no use for the blocks until the
  // destination has recorded their root.
  unsaved_ = unsaved_ || walk_.destination().save_is_due();
  const std::optional<Cid> root = download->root();
  if (!root) return {};
  awaited_attributes_.reset();
  return walk_.destination().use_attributes(*root);
}

Result<bool> Download::release_root(const ipld::Step& step) {
  if (awaited_attributes_ && !awaited_attributes_->sources_have_none) return false;
  const HeldRoot root = std::exchange(held_root_, std::nullopt).value_or(HeldRoot());
  if (awaited_attributes_ && !root.fresh) TRY(use_local_attributes());
  awaited_attributes_.reset();
  TRY(supply(step, root.found, root.fresh ? &*root.fresh : nullptr));
  return true;
}

Result<void> Download::use_local_attributes() {
  if (!find_attributes_) return {};
  const auto damaged = [](const std::string& how) {
    return fail(ErrorCode::corrupt,
                "the repo's record of the files' modes and dates is damaged ({}); add or fetch the "
                "files again, or export them as a CAR",
                how);
  };
  const auto found = find_attributes_(attribute_request_.root, attribute_request_.path);
  if (!found && found.error().code == ErrorCode::io) return std::unexpected(found.error());
  if (!found) return damaged(found.error().message);
  if (!*found) return {};
  const ipld::Block root = TRY((*found)->to_block());
  TRY(store().keep(root));
  if (!TRY(HeldAttributes(store(), walk_.destination().make_set()).is_whole(root.cid())))
    return damaged("a block is missing");
  return walk_.destination().use_attributes(root.cid());
}

}  // namespace dagferry::graphsync
