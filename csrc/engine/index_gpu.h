// Makes the indexes of a batch's sources, some batches ahead of its run.
#pragma once

#include "engine/run_gpu.h"

namespace torchdali {

// In bytes, for the sources that wait for their index.
struct IndexNeeds {
  size_t scratch, pinned;
};

IndexNeeds index_needs(const Batch& batch);

// Sleeps until the GPU has finished. The sources' run reads the scratch memory.
void index_on_gpu(Batch& batch, const GpuResources& resources);

}  // namespace torchdali
