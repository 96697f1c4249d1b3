// The progressive codec's side of the interface for indexes.
#pragma once

#include "codecs/codec.h"
#include "codecs/jpeg/progressive/index_task.h"

namespace torchdali::jpeg {

struct ProgressiveIndex final : RegionIndex {
  IndexInput input;                 // Until it is queued.
  const IndexTask* task = nullptr;  // From then on. It is on the device.
};

// Only a build with CUDA has these.
std::unique_ptr<GpuIndexing> queue_chains(std::span<RegionIndex* const> indexes, Arena& scratch,
                                          Mirror& inputs, void* stream);
std::unique_ptr<GpuDecoding> queue_indexed(std::span<const GpuRegion> regions,
                                           const GpuMemory& memory, void* stream);

}  // namespace torchdali::jpeg
