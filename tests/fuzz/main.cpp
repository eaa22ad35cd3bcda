// One program for all targets. DAGFERRY_FUZZ_TARGET names one; without it, their names are printed.
#include <fmt/format.h>

#include <cstdlib>
#include <fstream>

#include "fuzz/targets.hpp"

namespace {

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables)
void (*chosen)(dagferry::ByteView) = nullptr;

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*words*/) {
  using namespace dagferry;
  const char* name = ::secure_getenv("DAGFERRY_FUZZ_TARGET");
  for (const auto& group : {fuzz::data_targets(), fuzz::quic_targets(), fuzz::routing_targets(),
                            fuzz::wire_targets()}) {
    for (const fuzz::Target& target : group) {
      if (name == nullptr) fmt::print("{}\n", target.name);
      if (name == nullptr || target.name != name) continue;
      chosen = target.run;
      for (std::size_t at = 0; at < target.seeds.size(); ++at)
        std::ofstream(fmt::format("corpus/seed-{}", at)) << as_text(target.seeds[at]);
    }
  }
  if (chosen != nullptr) return 0;
  std::ignore = std::fflush(stdout);
  std::_Exit(name == nullptr ? 0 : 2);
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen({data, size});
  return 0;
}
