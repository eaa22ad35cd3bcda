#include "fetch/stream_verifier.hpp"

#include "support/check.hpp"
#include "support/dag.hpp"

namespace dagferry::test {
namespace {

struct UnreadableDag final : Dag {
  Result<std::optional<Bytes>> get(const Cid& /*cid*/) override { return std::unexpected(error); }

  Error error;
};

Result<fetch::StreamVerifier::Next> verify_repeat_with(Error error_of_store) {
  const Cid root = Dag().add_leaf(1, 10);
  const auto dag = std::make_shared<UnreadableDag>();
  dag->error = std::move(error_of_store);
  storage::ApplicationStore store(dag);
  fetch::MissingBlocks missing(std::make_unique<ipld::SeenCache>(16));
  fetch::StreamVerifier stream(1, {0, root, {ipld::Query::whole_dag()}}, store, missing);
  stream.push(fetch::Blocks{.request = 1, .entries = {{root, fetch::Entry::Kind::repeat}}});
  return stream.next();
}

TEST(StreamVerifier, DoesNotBlameThePeerForARepeatThatTheStoreCannotLookUp) {
  EXPECT_THAT(error_of(verify_repeat_with({ErrorCode::io, "too many open files"})),
              is_error(ErrorCode::io, "too many open files"));
  EXPECT_TRUE(std::holds_alternative<fetch::StreamVerifier::Verified>(
      must(verify_repeat_with({ErrorCode::source_changed, "the file was changed"}))));
}

}  // namespace
}  // namespace dagferry::test
