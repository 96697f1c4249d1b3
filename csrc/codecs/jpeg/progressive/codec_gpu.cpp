#include "codecs/jpeg/decoding_gpu.h"
#include "codecs/jpeg/progressive/decode_gpu.h"
#include "codecs/jpeg/progressive/region_index.h"

namespace torchdali::jpeg {
namespace {

class Indexing final : public GpuIndexing {
 public:
  Indexing(std::span<RegionIndex* const> indexes, Arena& scratch, Mirror& inputs, void* stream)
      : count_(indexes.size()),
        stream_(static_cast<cudaStream_t>(stream)),
        tasks_(inputs.take<IndexTask>(count_)),
        verdicts_(count_, inputs) {
    const auto copy = [&](const void* bytes, size_t size) { return inputs.copy(bytes, size); };
    for (size_t i = 0; i < count_; ++i) {
      auto& index = static_cast<ProgressiveIndex&>(*indexes[i]);
      index.input.describe(tasks_.host[i], copy, scratch);
      tasks_.host[i].verdict = verdicts_.on_device(i);
      index.input = {};
      index.task = tasks_.device + i;
    }
  }

  void launch() const override {
    launch_chains(tasks_.device, count_, stream_);
    verdicts_.download(stream_);
  }

  DecodeStatus status(size_t region) const override { return verdicts_.status(region); }

 private:
  const size_t count_;
  const cudaStream_t stream_;
  const Mirrored<IndexTask> tasks_;
  const Verdicts verdicts_;
};

class Decoding final : public PlaneDecoding {
 public:
  Decoding(std::span<const GpuRegion> regions, const GpuMemory& memory, void* stream)
      : PlaneDecoding(regions, memory.descriptors, stream),
        indexes_(memory.descriptors.take<const IndexTask*>(count_)) {
    for (size_t i = 0; i < count_; ++i) {
      place_planes(tasks_.host[i], memory.planes);
      indexes_.host[i] = static_cast<const ProgressiveIndex&>(*regions[i].image->index).task;
    }
  }

  void make_streams() const override {}  // The index has them.

  void make_planes() const override {
    launch_progressive_reconstruct(tasks_.device, indexes_.device, plane_tiles_.tiling(), stream_);
  }

 private:
  const Mirrored<const IndexTask*> indexes_;
};

}  // namespace

std::unique_ptr<GpuIndexing> queue_chains(std::span<RegionIndex* const> indexes, Arena& scratch,
                                          Mirror& inputs, void* stream) {
  return std::make_unique<Indexing>(indexes, scratch, inputs, stream);
}

std::unique_ptr<GpuDecoding> queue_indexed(std::span<const GpuRegion> regions,
                                           const GpuMemory& memory, void* stream) {
  return std::make_unique<Decoding>(regions, memory, stream);
}

}  // namespace torchdali::jpeg
