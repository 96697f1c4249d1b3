// The progressive decoder's own kernels. All pointers are to the device.
#pragma once

#include "codecs/jpeg/decode_gpu.h"
#include "codecs/jpeg/progressive/index_task.h"

namespace torchdali::jpeg {

void launch_chains(const IndexTask* tasks, int count, cudaStream_t stream);
// As launch_reconstruct. Each task has an index, which is complete and sound.
void launch_progressive_reconstruct(const Task* tasks, const IndexTask* const* indexes,
                                    Tiling planes, cudaStream_t stream);

}  // namespace torchdali::jpeg
