#include "codecs/jpeg/color.h"
#include "codecs/jpeg/decode_gpu.h"
#include "codecs/jpeg/index.h"
#include "codecs/jpeg/reconstruct.h"
#include "codecs/jpeg/unstuff.h"

namespace torchdali::jpeg {

__global__ void __launch_bounds__(kTeamSize) unstuff_kernel(const Task* __restrict__ tasks) {
  __shared__ UnstuffMemory memory;
  Team team;
  unstuff_in_parallel(team, tasks[blockIdx.x], memory);
}

__global__ void __launch_bounds__(kTeamSize) index_kernel(const Task* __restrict__ tasks) {
  __shared__ IndexMemory memory;
  Team team;
  index_blocks(team, tasks[blockIdx.x], memory);
}

__global__ void __launch_bounds__(kBlocksPerTile)
    reconstruct_kernel(const Task* __restrict__ tasks, Tiling planes) {
  __shared__ alignas(16) int16_t coefficients[64 * kBlocksPerTile];
  __shared__ alignas(16) uint16_t ac_steps[kLookupSize];
  __shared__ uint16_t quantisers[64];

  const Tile tile = find_tile(planes);
  const Task& task = tasks[tile.item / kMaxComponents];
  const int index = tile.item % kMaxComponents, thread = threadIdx.x;
  const Component& component = task.frame.components[index];

  const auto* steps =
      reinterpret_cast<const uint4*>(task.ac_steps + component.code_pair * kLookupSize);
  for (int i = thread; i < int(sizeof ac_steps / sizeof(uint4)); i += kBlocksPerTile) {
    reinterpret_cast<uint4*>(ac_steps)[i] = steps[i];
  }
  for (int i = thread; i < int(sizeof coefficients / sizeof(uint4)); i += kBlocksPerTile) {
    reinterpret_cast<uint4*>(coefficients)[i] = uint4{};
  }
  if (thread < 64) quantisers[thread] = task.frame.tables->quantisers[index][thread];
  __syncthreads();

  const int block = tile.index * kBlocksPerTile + thread;
  const Rect blocks = task.planes[index].blocks;
  if (block >= blocks.width * blocks.height || *task.verdict != Verdict::kSound) return;
  reconstruct_block<kBlocksPerTile>(task, index, block, {ac_steps, quantisers},
                                    coefficients + coefficient_column(thread));
}

__global__ void convert_kernel(const Task* __restrict__ tasks, Tiling regions) {
  const Tile tile = find_tile(regions);
  const Task& task = tasks[tile.item];
  const int2 at = place_in_tile(tile, task.region.width);
  if (at.x < task.region.width && at.y < task.region.height) {
    convert_column<kRowsPerThread>(task, at.x, at.y);
  }
}

void launch_unstuff(const Task* tasks, int count, cudaStream_t stream) {
  unstuff_kernel<<<count, kTeamSize, 0, stream>>>(tasks);
  check_cuda(cudaGetLastError(), "launch the unstuffing kernel");
}

void launch_index(const Task* tasks, int count, cudaStream_t stream) {
  index_kernel<<<count, kTeamSize, 0, stream>>>(tasks);
  check_cuda(cudaGetLastError(), "launch the indexing kernel");
}

void launch_reconstruct(const Task* tasks, Tiling planes, cudaStream_t stream) {
  reconstruct_kernel<<<planes.tiles, kBlocksPerTile, 0, stream>>>(tasks, planes);
  check_cuda(cudaGetLastError(), "launch the reconstruction kernel");
}

void launch_convert(const Task* tasks, Tiling regions, cudaStream_t stream) {
  convert_kernel<<<regions.tiles, tile_threads(), 0, stream>>>(tasks, regions);
  check_cuda(cudaGetLastError(), "launch the colour kernel");
}

cudaError_t load_kernels() {
  cudaFuncAttributes attributes;
  return cudaFuncGetAttributes(&attributes, index_kernel);
}

}  // namespace torchdali::jpeg
