#include <algorithm>

#include "codecs/jpeg/codec.h"
#include "codecs/jpeg/decode_gpu.h"
#include "common/mirror_gpu.h"

namespace torchdali::jpeg {
namespace {

class Decoding final : public GpuDecoding {
 public:
  Decoding(std::span<const GpuRegion> regions, const GpuMemory& memory, cudaStream_t stream)
      : count_(regions.size()), stream_(stream) {
    Mirror& mirror = memory.descriptors;
    tasks_ = mirror.take<Task>(count_);
    verdicts_ = mirror.take<Verdict>(count_);
    plane_tiles_ = Tiler(mirror.take<uint32_t>(count_ * kMaxComponents));
    region_tiles_ = Tiler(mirror.take<uint32_t>(count_));
    std::fill_n(verdicts_.host, count_, Verdict::kSound);

    for (size_t i = 0; i < count_; ++i) {
      const EncodedImage& image = *regions[i].image;
      Task& task = tasks_.host[i];
      cover_region(image.frame, regions[i].region, task);
      if (!image.file_on_device) {
        task.frame.tables =
            reinterpret_cast<const Tables*>(mirror.copy(image.frame.tables, sizeof(Tables)));
      }
      place_buffers(task, memory.streams, memory.planes);
      read_in_chunks(regions[i].file, task);
      task.pixels = regions[i].pixels;
      task.verdict = verdicts_.device + i;
      for (int index = 0; index < kMaxComponents; ++index) {
        const Rect blocks = index < task.frame.component_count ? task.planes[index].blocks : Rect{};
        plane_tiles_.add(ceil_div(blocks.width * blocks.height, kBlocksPerTile));
      }
      region_tiles_.add(count_tiles(task.region.width, task.region.height));
    }
  }

  void make_streams() const override {
    launch_unstuff(tasks_.device, count_, stream_);
    launch_index(tasks_.device, count_, stream_);
  }

  void make_planes() const override {
    launch_reconstruct(tasks_.device, plane_tiles_.tiling(), stream_);
  }

  void make_pixels() const override {
    launch_convert(tasks_.device, region_tiles_.tiling(), stream_);
  }

  void download_statuses() const override {
    check_cuda(cudaMemcpyAsync(verdicts_.host, verdicts_.device, count_ * sizeof(Verdict),
                               cudaMemcpyDeviceToHost, stream_),
               "copy from the GPU");
  }

  DecodeStatus status(size_t region) const override {
    const Verdict verdict = verdicts_.host[region];
    if (verdict == Verdict::kSound) return DecodeStatus::kDone;
    return verdict == Verdict::kOutOfStep ? DecodeStatus::kNeedsHost : DecodeStatus::kDamaged;
  }

 private:
  const size_t count_;
  const cudaStream_t stream_;
  Mirrored<Task> tasks_{};
  Mirrored<Verdict> verdicts_{};
  Tiler plane_tiles_, region_tiles_;
};

}  // namespace

std::unique_ptr<GpuDecoding> queue_on_gpu(std::span<const GpuRegion> regions,
                                          const GpuMemory& memory, void* stream) {
  return std::make_unique<Decoding>(regions, memory, static_cast<cudaStream_t>(stream));
}

}  // namespace torchdali::jpeg
