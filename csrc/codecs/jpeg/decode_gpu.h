// The decoder's kernels, in the order they run. `tasks` is on the device.
#pragma once

#include "codecs/jpeg/task.h"
#include "common/launch.h"

namespace torchdali::jpeg {

constexpr int kBlocksPerTile = 128;

void launch_unstuff(const Task* tasks, int count, cudaStream_t stream);
void launch_index(const Task* tasks, int count, cudaStream_t stream);
// The items are planes, kMaxComponents for each task.
void launch_reconstruct(const Task* tasks, Tiling planes, cudaStream_t stream);
void launch_convert(const Task* tasks, Tiling regions, cudaStream_t stream);

// Loads the kernels on the current device, and says why if they cannot run there.
cudaError_t load_kernels();

}  // namespace torchdali::jpeg
