#pragma once

#include "codecs/codec.h"

namespace torchdali::jpeg {

class SequentialCodec final : public Codec {
 public:
  bool serves(Purpose) const override { return true; }
  bool probe(EncodedImage& image, uint64_t max_pixels, Purpose purpose) const override;
  DecodeStatus decode(const EncodedImage& image, Rect region, Scratch& scratch, Pixel* pixels,
                      bool like_gpu) const override;
  bool runs_on_gpu() const override { return true; }
  GpuScratch gpu_scratch(const EncodedImage& image, Rect region) const override;
  std::unique_ptr<GpuDecoding> queue(std::span<const GpuRegion> regions, const GpuMemory& memory,
                                     void* stream) const override;
};

class ProgressiveCodec final : public Codec {
 public:
  bool serves(Purpose) const override { return true; }
  bool probe(EncodedImage& image, uint64_t max_pixels, Purpose purpose) const override;
  DecodeStatus decode(const EncodedImage& image, Rect region, Scratch& scratch, Pixel* pixels,
                      bool like_gpu) const override;
  GpuScratch gpu_scratch(const EncodedImage& image, Rect region) const override;
  std::unique_ptr<GpuDecoding> queue(std::span<const GpuRegion> regions, const GpuMemory& memory,
                                     void* stream) const override;
  size_t indexing_cost(const EncodedImage& image, Rect region) const override;
  std::unique_ptr<RegionIndex> prepare_index(const EncodedImage& image, Rect region) const override;
  std::unique_ptr<GpuIndexing> queue_indexes(std::span<RegionIndex* const> indexes, Arena& scratch,
                                             Mirror& inputs, void* stream) const override;
};

inline constexpr SequentialCodec kSequentialCodec;
inline constexpr ProgressiveCodec kProgressiveCodec;

// Only a build with CUDA has this.
std::unique_ptr<GpuDecoding> queue_on_gpu(std::span<const GpuRegion> regions,
                                          const GpuMemory& memory, void* stream);

}  // namespace torchdali::jpeg
