#include <algorithm>

#include "common/launch.h"
#include "kernels/image/dali/task_nodes.h"

namespace torchdali::image::dali {

// A thread block makes a tile of this many columns and bands. It is small, since a block holds its
// registers until its slowest warp has ended, and those at an image's border are slow.
constexpr int kTileColumns = 32, kTileBands = 2, kTileRows = kTileBands * kBandRows;
constexpr int kMostTasks = 65535;  // What a grid's second axis can count.

// Left alone, the compiler takes so many registers for the largest variant of an operation that few
// threads are left to hide the wait for memory.
template <class Node>
constexpr int kLeastBlocks = std::is_same_v<Node, op::JpegQuantize> ? 8
                             : ByElement<Node>                      ? 12
                                                                    : 16;

// The grid's first axis counts the tiles of all slices, and its second the tasks.
template <class Node, class T>
__global__ void __launch_bounds__(kTileColumns* kTileBands, kLeastBlocks<Node>)
    image_kernel(const ImageTask* __restrict__ tasks) {
  const ImageTask& task = tasks[blockIdx.y];
  const Extent grid = task_grid<Node>(task);
  const uint32_t across = ceil_div<uint32_t>(grid.width, kTileColumns);
  const uint32_t down = ceil_div<uint32_t>(grid.height, kTileRows);
  const uint32_t tiles = across * down * count_slices(task);
  for (uint32_t tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    const uint32_t line = tile / across, slice = line / down;
    const uint32_t x = (tile - line * across) * kTileColumns + threadIdx.x;
    const uint32_t top = (line - slice * down) * kTileRows + threadIdx.y * kBandRows;
    if (x >= uint32_t(grid.width) || top >= uint32_t(grid.height)) continue;
    const Rect part{int(x), int(top), 1, lesser<int>(grid.height - top, +kBandRows)};
    make_part(node_of<Node>(task), operands_of<Node, T>(task, slice), part);
  }
}

__global__ void __launch_bounds__(kTeamSize) clahe_kernel(const ImageTask* __restrict__ tasks) {
  __shared__ Histogram histogram;
  const ImageTask& task = tasks[blockIdx.y];
  const auto node = node_of<op::ClaheTables>(task);
  const int tables = count_tables(node, task.input_shape[kChannels]);
  Team team;
  for (int table = blockIdx.x; table < tables; table += gridDim.x) {
    make_table(team, node, operands_of<op::ClaheTables, uint8_t>(task, 0), table, histogram);
  }
}

namespace {

// Enough blocks for the largest task, unless most of them would then be idle in the others.
template <class Needed>
unsigned count_blocks(std::span<const ImageTask> tasks, Needed needed) {
  int64_t most = 1, total = 0;
  for (const ImageTask& task : tasks) {
    const int64_t own = needed(task);
    most = std::max(most, own);
    total += own;
  }
  return std::min<int64_t>(most, 2 * total / std::ssize(tasks) + 1);
}

template <class Node, class T>
void launch(std::span<const ImageTask> originals, const ImageTask* tasks, cudaStream_t stream) {
  if constexpr (std::is_same_v<Node, op::ClaheTables>) {
    const unsigned tables = count_blocks(originals, [](const ImageTask& task) {
      return count_tables(node_of<Node>(task), task.input_shape[kChannels]);
    });
    clahe_kernel<<<dim3(tables, originals.size()), kTeamSize, 0, stream>>>(tasks);
  } else {
    const unsigned tiles = count_blocks(originals, [](const ImageTask& task) {
      const auto [width, height] = task_grid<Node>(task);
      return (width + kTileColumns - 1ll) / kTileColumns *
             ((height + kTileRows - 1ll) / kTileRows) * count_slices(task);
    });
    const dim3 grid(tiles, originals.size()), threads(kTileColumns, kTileBands);
    image_kernel<Node, T><<<grid, threads, 0, stream>>>(tasks);
  }
  check_cuda(cudaGetLastError(), "launch an image kernel");
}

}  // namespace

void launch_tasks(std::span<const ImageTask> originals, const ImageTask* tasks, void* stream) {
  for (size_t first = 0; first < originals.size(); first += kMostTasks) {
    const auto some =
        originals.subspan(first, std::min<size_t>(originals.size() - first, kMostTasks));
    with_image_types(some[0], [&]<class Node, class T>(Node, T) {
      launch<Node, T>(some, tasks + first, static_cast<cudaStream_t>(stream));
    });
  }
}

}  // namespace torchdali::image::dali
