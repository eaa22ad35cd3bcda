// Debian's static ngtcp2 reaches `stderr` in a way that only a program can, so the module has a
// copy of that pointer, through the linker's --wrap.
#include <cstdio>

// NOLINTBEGIN(misc-use-internal-linkage): the linker refers to them.
extern FILE* const real_stderr __asm__("__real_stderr");
[[gnu::used]] FILE* wrapped_stderr __asm__("__wrap_stderr") = real_stderr;
// NOLINTEND(misc-use-internal-linkage)
