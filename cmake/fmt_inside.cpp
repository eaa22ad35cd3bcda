// Debian has fmt only as a shared library, and its header-only mode slows every file's compiling.
// So this one file holds the functions that the library would export.
#undef FMT_SHARED
#define FMT_HEADER_ONLY
#define FMT_API __attribute__((used))
#include <fmt/format.h>

template std::locale fmt::detail::locale_ref::get<std::locale>() const;
