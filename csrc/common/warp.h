// A small team, for work that is mostly serial: a thread block of one warp on the GPU, and a plain
// loop on the host. As with Team, every member makes the same calls, and each ends in a barrier.
#pragma once

#include "common/portable.h"

namespace torchdali {

constexpr int kWarpSize = 32;

class Warp {
 public:
  template <class Work>
  TD_PORTABLE void each(int count, Work work) {
#ifdef __CUDACC__
    for (int item = threadIdx.x; item < count; item += kWarpSize) work(item);
    __syncwarp();
#else
    for (int item = 0; item < count; ++item) work(item);
#endif
  }

  // Always on the same member, so its variables last from call to call.
  template <class Work>
  TD_PORTABLE void lead(Work work) {
#ifdef __CUDACC__
    if (threadIdx.x == 0) work();
    __syncwarp();
#else
    work();
#endif
  }
};

}  // namespace torchdali
