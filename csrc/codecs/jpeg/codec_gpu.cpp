#include "codecs/jpeg/codec.h"
#include "codecs/jpeg/decoding_gpu.h"

namespace torchdali::jpeg {
namespace {

class Decoding final : public PlaneDecoding {
 public:
  Decoding(std::span<const GpuRegion> regions, const GpuMemory& memory, void* stream)
      : PlaneDecoding(regions, memory.descriptors, stream) {
    for (size_t i = 0; i < count_; ++i) {
      const EncodedImage& image = *regions[i].image;
      Task& task = tasks_.host[i];
      if (!image.file_on_device) {
        task.frame.tables = reinterpret_cast<const Tables*>(
            memory.descriptors.copy(image.frame.tables, sizeof(Tables)));
      }
      place_buffers(task, memory.streams, memory.planes);
      read_in_chunks(regions[i].file, task);
    }
  }

  void make_streams() const override {
    launch_unstuff(tasks_.device, count_, stream_);
    launch_index(tasks_.device, count_, stream_);
  }

  void make_planes() const override {
    launch_reconstruct(tasks_.device, plane_tiles_.tiling(), stream_);
  }
};

}  // namespace

std::unique_ptr<GpuDecoding> queue_on_gpu(std::span<const GpuRegion> regions,
                                          const GpuMemory& memory, void* stream) {
  return std::make_unique<Decoding>(regions, memory, stream);
}

}  // namespace torchdali::jpeg
