// A team is the group of threads that shares one image: a thread block on the GPU, a plain loop on
// the host. Every member makes the same calls, and every call ends in a barrier.
#pragma once

#include "common/portable.h"

namespace torchdali {

constexpr int kTeamSize = 512;

#ifdef __CUDACC__

class Team {
 public:
  template <class Work>
  __device__ void each(int count, Work work) {
    for (int item = threadIdx.x; item < count; item += kTeamSize) work(item);
    __syncthreads();
  }

  // Replaces at most kTeamSize values by their exclusive prefix sums, and returns their total.
  __device__ uint32_t scan(uint32_t* values, int count) {
    const bool mine = int(threadIdx.x) < count;
    uint32_t total;
    const uint32_t before = sum_before(mine ? values[threadIdx.x] : 0, total);
    if (mine) values[threadIdx.x] = before;
    __syncthreads();
    return total;
  }

  // Lists the items below count (at most kTeamSize) that pass the test, and returns their number.
  template <class Test>
  __device__ int select(int count, uint16_t* list, Test test) {
    const bool passes = int(threadIdx.x) < count && test(threadIdx.x);
    uint32_t total;
    const uint32_t before = sum_before(passes, total);
    if (passes) list[before] = threadIdx.x;
    __syncthreads();
    return total;
  }

  // For use inside each(); no barrier.
  __device__ void lower(uint32_t& target, uint32_t value) { atomicMin(&target, value); }
  __device__ void increment(uint32_t& target) { atomicAdd(&target, 1); }

 private:
  static constexpr int kWarps = kTeamSize / 32;

  __device__ static uint32_t warp_sum_through(uint32_t value) {
    TD_UNROLL
    for (unsigned distance = 1; distance < 32; distance *= 2) {
      const uint32_t earlier = __shfl_up_sync(~0u, value, distance);
      if (threadIdx.x % 32 >= distance) value += earlier;
    }
    return value;
  }

  __device__ uint32_t sum_before(uint32_t value, uint32_t& total) {
    __shared__ uint32_t warp_totals[kWarps];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const uint32_t through = warp_sum_through(value);
    if (lane == 31) warp_totals[warp] = through;
    __syncthreads();
    const uint32_t of_warp = lane < kWarps ? warp_totals[lane] : 0;
    const uint32_t through_warp = warp_sum_through(of_warp);
    total = __shfl_sync(~0u, through_warp, kWarps - 1);
    return __shfl_sync(~0u, through_warp - of_warp, warp) + through - value;
  }
};

#else

class Team {
 public:
  template <class Work>
  void each(int count, Work work) {
    for (int item = 0; item < count; ++item) work(item);
  }

  uint32_t scan(uint32_t* values, int count) {
    uint32_t total = 0;
    for (int item = 0; item < count; ++item) {
      const uint32_t value = values[item];
      values[item] = total;
      total += value;
    }
    return total;
  }

  template <class Test>
  int select(int count, uint16_t* list, Test test) {
    int total = 0;
    for (int item = 0; item < count; ++item) {
      if (test(item)) list[total++] = item;
    }
    return total;
  }

  void lower(uint32_t& target, uint32_t value) { target = lesser(target, value); }
  void increment(uint32_t& target) { ++target; }
};

#endif

}  // namespace torchdali
