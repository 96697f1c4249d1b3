// What the sequential and the progressive decoder share on the GPU.
#pragma once

#include <algorithm>

#include "codecs/codec.h"
#include "codecs/jpeg/decode_gpu.h"
#include "common/mirror_gpu.h"

namespace torchdali::jpeg {

// One for each region. They start as sound.
class Verdicts {
 public:
  Verdicts(size_t count, Mirror& mirror) : count_(count), items_(mirror.take<Verdict>(count)) {
    std::fill_n(items_.host, count, Verdict::kSound);
  }

  Verdict* on_device(size_t region) const { return items_.device + region; }

  void download(cudaStream_t stream) const {
    check_cuda(cudaMemcpyAsync(items_.host, items_.device, count_ * sizeof(Verdict),
                               cudaMemcpyDeviceToHost, stream),
               "copy from the GPU");
  }

  DecodeStatus status(size_t region) const {
    const Verdict verdict = items_.host[region];
    if (verdict == Verdict::kSound) return DecodeStatus::kDone;
    return verdict == Verdict::kOutOfStep ? DecodeStatus::kNeedsHost : DecodeStatus::kDamaged;
  }

 private:
  size_t count_;
  Mirrored<Verdict> items_;
};

// The tasks, but for their inputs and buffers, and the last step.
class PlaneDecoding : public GpuDecoding {
 public:
  void make_pixels() const final { launch_convert(tasks_.device, region_tiles_.tiling(), stream_); }
  void download_statuses() const final { verdicts_.download(stream_); }
  DecodeStatus status(size_t region) const final { return verdicts_.status(region); }

 protected:
  PlaneDecoding(std::span<const GpuRegion> regions, Mirror& mirror, void* stream)
      : count_(regions.size()),
        stream_(static_cast<cudaStream_t>(stream)),
        tasks_(mirror.take<Task>(count_)),
        verdicts_(count_, mirror),
        plane_tiles_(mirror.take<uint32_t>(count_ * kMaxComponents)),
        region_tiles_(mirror.take<uint32_t>(count_)) {
    for (size_t i = 0; i < count_; ++i) {
      Task& task = tasks_.host[i];
      cover_region(regions[i].image->frame, regions[i].region, task);
      task.pixels = regions[i].pixels;
      task.verdict = verdicts_.on_device(i);
      for (int index = 0; index < kMaxComponents; ++index) {
        const Rect blocks = index < task.frame.component_count ? task.planes[index].blocks : Rect{};
        plane_tiles_.add(ceil_div(blocks.width * blocks.height, kBlocksPerTile));
      }
      region_tiles_.add(count_tiles(task.region.width, task.region.height));
    }
  }

  const size_t count_;
  const cudaStream_t stream_;
  const Mirrored<Task> tasks_;
  const Verdicts verdicts_;
  Tiler plane_tiles_, region_tiles_;
};

}  // namespace torchdali::jpeg
