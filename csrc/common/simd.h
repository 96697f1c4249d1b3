// Vectors for the CPU back end.
#pragma once

#include <cstdint>
#include <cstring>

// Compiles a function, and all that it calls, for both AVX2 and the baseline; the loader picks one.
// Such a function must not throw: GCC's dispatcher ends the process if it does.
#if !defined(__x86_64__) || defined(__clang__) || defined(__SANITIZE_THREAD__)
#define TD_VECTORISED __attribute__((flatten))
#elif __GNUC__ >= 12
#define TD_VECTORISED __attribute__((flatten, target_clones("arch=x86-64-v3", "default")))
#else
#define TD_VECTORISED __attribute__((flatten, target_clones("avx2", "default")))
#endif

namespace torchdali {

constexpr int kLanes = 8;
using Lanes = int32_t __attribute__((vector_size(kLanes * sizeof(int32_t))));

inline Lanes load_lanes(const int32_t* from) {
  Lanes lanes;
  std::memcpy(&lanes, from, sizeof lanes);
  return lanes;
}

inline void store_lanes(int32_t* to, Lanes lanes) { std::memcpy(to, &lanes, sizeof lanes); }

}  // namespace torchdali
