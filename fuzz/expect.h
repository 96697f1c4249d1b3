#pragma once

#include <cstdio>
#include <cstdlib>

namespace torchdali {

// Aborts, so that the fuzzer keeps the input.
inline void expect(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "Not true: %s\n", promise);
  std::abort();
}

}  // namespace torchdali
