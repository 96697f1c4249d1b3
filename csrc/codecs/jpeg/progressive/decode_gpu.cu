#include "codecs/jpeg/progressive/decode_gpu.h"
#include "codecs/jpeg/progressive/index.h"
#include "codecs/jpeg/progressive/reconstruct.h"

namespace torchdali::jpeg {

// The longest chains, those of the first component, start first.
__global__ void __launch_bounds__(kWarpSize) chain_kernel(const IndexTask* __restrict__ tasks) {
  __shared__ ChainMemory memory;
  // A zero that the compiler cannot see, so that it keeps the memory's address in a register. For
  // Hopper it would read a special register before each lookup.
  const int zero = __shfl_sync(~0u, threadIdx.x, 0);
  Warp warp;
  index_chain(warp, tasks[blockIdx.x], blockIdx.y, (&memory)[zero]);
}

__global__ void __launch_bounds__(kBlocksPerTile)
    progressive_reconstruct_kernel(const Task* __restrict__ tasks,
                                   const IndexTask* const* __restrict__ indexes, Tiling planes) {
  __shared__ alignas(16) int16_t coefficients[64 * kBlocksPerTile];
  const int thread = threadIdx.x;
  for (int i = thread; i < int(sizeof coefficients / sizeof(uint4)); i += kBlocksPerTile) {
    reinterpret_cast<uint4*>(coefficients)[i] = uint4{};
  }
  __syncthreads();

  const Tile tile = find_tile(planes);
  const int number = tile.item / kMaxComponents, component = tile.item % kMaxComponents;
  const int block = tile.index * kBlocksPerTile + thread;
  const Rect blocks = tasks[number].planes[component].blocks;
  if (block >= blocks.width * blocks.height) return;
  reconstruct_progressive_block<kBlocksPerTile>(tasks[number], *indexes[number], component, block,
                                                coefficients + coefficient_column(thread));
}

void launch_chains(const IndexTask* tasks, int count, cudaStream_t stream) {
  chain_kernel<<<dim3(count, kChains), kWarpSize, 0, stream>>>(tasks);
  check_cuda(cudaGetLastError(), "launch the progressive indexing kernel");
}

void launch_progressive_reconstruct(const Task* tasks, const IndexTask* const* indexes,
                                    Tiling planes, cudaStream_t stream) {
  progressive_reconstruct_kernel<<<planes.tiles, kBlocksPerTile, 0, stream>>>(tasks, indexes,
                                                                              planes);
  check_cuda(cudaGetLastError(), "launch the progressive reconstruction kernel");
}

}  // namespace torchdali::jpeg
