#include "s3/xml.hpp"
#include "support/check.hpp"

namespace dagferry::test {
namespace {

Result<s3::ListingPage> listing_after_one_object(const std::string& rest) {
  return s3::parse_listing(
      "<ListBucketResult><Contents><Key>a</Key><ETag>1</ETag><Size>1</Size></Contents>" + rest +
      "</ListBucketResult>");
}

TEST(S3Listing, AnObjectTakesNoFieldFromTheOneBefore) {
  const s3::ListingPage page =
      must(listing_after_one_object("<Contents><Key>b</Key><Size>1</Size></Contents>"));
  EXPECT_EQ(page.objects.at(0).second.etag, "1");
  EXPECT_EQ(page.objects.at(1).second.etag, "");
  EXPECT_THAT(error_of(listing_after_one_object("<Contents><Size>1</Size></Contents>")),
              is_error(ErrorCode::unavailable, "no listing"));
}

TEST(S3Listing, PassesOverDeeplyNestedElements) {
  std::string nest;
  for (const char* tag : {"<a>", "</a>"}) {
    for (int depth = 0; depth < 200'000; ++depth) nest += tag;
  }
  EXPECT_EQ(must(listing_after_one_object(nest)).objects.size(), 1U);
}

}  // namespace
}  // namespace dagferry::test
