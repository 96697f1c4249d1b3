#pragma once

#include "engine/batch.h"

namespace torchdali {

// In bytes, for the groups that are ready.
struct GpuNeeds {
  size_t least_scratch;  // With a group at a time.
  size_t full_scratch;   // With all at once.
  size_t pinned;
};

// What a run borrows from its caller.
struct GpuResources {
  void* stream;
  void* allocation_stream;  // See Note [Streams] in torchdali/_runtime/streams.py.
  std::span<uint8_t> scratch, pinned;
};

GpuNeeds gpu_needs(const Batch& batch, size_t table_bytes);

// As run_on_cpu, for all groups. Works in as many parts as the scratch memory demands, and sleeps
// until the GPU has finished.
void run_on_gpu(Batch& batch, const Outputs& outputs, const GpuResources& resources);

}  // namespace torchdali
