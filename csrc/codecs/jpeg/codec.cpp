#include "codecs/jpeg/codec.h"

#include "codecs/jpeg/decode_cpu.h"
#include "codecs/jpeg/header.h"
#include "codecs/jpeg/orientation.h"
#include "codecs/jpeg/progressive/region_index.h"
#include "codecs/jpeg/screen.h"
#include "codecs/jpeg/task.h"

namespace torchdali::jpeg {
namespace {

// The task, its verdict, and the first tiles of its planes and its region.
constexpr size_t kDescriptorBytes = sizeof(Task) + (2 + kMaxComponents) * sizeof(uint32_t);

bool probe_with(decltype(parse_header) parse, EncodedImage& image, uint64_t max_pixels) {
  if (!image.own_tables) image.own_tables = std::make_unique_for_overwrite<Tables>();
  return parse(image.file, max_pixels, image.frame, *image.own_tables);
}

void describe(EncodedImage& image) {
  image.width = image.frame.width;
  image.height = image.frame.height;
  image.channels = image.frame.component_count;
  image.orientation = read_orientation(image.file);
}

DecodeStatus status_of(bool is_sound) {
  return is_sound ? DecodeStatus::kDone : DecodeStatus::kDamaged;
}

}  // namespace

bool SequentialCodec::probe(EncodedImage& image, uint64_t max_pixels, Purpose purpose) const {
  if (!probe_with(parse_header, image, max_pixels)) return false;
  if (purpose == Purpose::kScreening && !screen(image.file, image.frame)) return false;
  describe(image);
  return true;
}

DecodeStatus SequentialCodec::decode(const EncodedImage& image, Rect region, Scratch& scratch,
                                     Pixel* pixels, bool like_gpu) const {
  const auto decoder = like_gpu ? decode_like_gpu : decode_serially;
  return status_of(decoder(image.file.data(), image.frame, region, scratch, pixels));
}

GpuScratch SequentialCodec::gpu_scratch(const EncodedImage& image, Rect region) const {
  Task task;
  cover_region(image.frame, region, task);
  Arena streams, planes;
  place_buffers(task, streams, planes);
  const size_t tables = image.file_on_device ? 0 : round_up(sizeof(Tables), Arena::kAlignment);
  return {streams.used(), planes.used(), tables + kDescriptorBytes};
}

std::unique_ptr<GpuDecoding> SequentialCodec::queue(std::span<const GpuRegion> regions,
                                                    const GpuMemory& memory, void* stream) const {
  if constexpr (TD_WITH_CUDA) return queue_on_gpu(regions, memory, stream);
  return Codec::queue(regions, memory, stream);
}

bool ProgressiveCodec::probe(EncodedImage& image, uint64_t max_pixels, Purpose purpose) const {
  if (!probe_with(parse_progressive_header, image, max_pixels)) return false;
  if (purpose == Purpose::kScreening && !screen_progressive(image.file, image.frame)) return false;
  describe(image);
  return true;
}

DecodeStatus ProgressiveCodec::decode(const EncodedImage& image, Rect region, Scratch& scratch,
                                      Pixel* pixels, bool like_gpu) const {
  const auto decoder = like_gpu ? decode_progressive_like_gpu : decode_progressive;
  return status_of(decoder(image.file.data(), image.frame, region, scratch, pixels));
}

GpuScratch ProgressiveCodec::gpu_scratch(const EncodedImage& image, Rect region) const {
  Task task;
  cover_region(image.frame, region, task);
  Arena planes;
  place_planes(task, planes);
  return {0, planes.used(), kDescriptorBytes + sizeof(IndexTask*)};
}

std::unique_ptr<GpuDecoding> ProgressiveCodec::queue(std::span<const GpuRegion> regions,
                                                     const GpuMemory& memory, void* stream) const {
  if constexpr (TD_WITH_CUDA) return queue_indexed(regions, memory, stream);
  return Codec::queue(regions, memory, stream);
}

// A block takes time even where it has no bits, so it counts as a byte.
size_t ProgressiveCodec::indexing_cost(const EncodedImage& image, Rect region) const {
  const Frame& frame = image.frame;
  const size_t blocks = size_t(frame.mcus_across) * frame.mcus_down * frame.slots;
  return ceil_div<size_t>(
      (frame.file_size - frame.scan_start + blocks) * (region.y + region.height), frame.height);
}

std::unique_ptr<RegionIndex> ProgressiveCodec::prepare_index(const EncodedImage& image,
                                                             Rect region) const {
  auto index = std::make_unique<ProgressiveIndex>();
  if (!index->input.read(image.file, image.frame, region)) return nullptr;
  IndexTask task;
  Arena inputs, scratch;
  index->input.describe(
      task, [&](const void*, size_t size) { return inputs.take<uint8_t>(size); }, scratch);
  index->input_bytes = inputs.used() + sizeof task + sizeof(Verdict);
  index->scratch_bytes = scratch.used();
  return index;
}

std::unique_ptr<GpuIndexing> ProgressiveCodec::queue_indexes(std::span<RegionIndex* const> indexes,
                                                             Arena& scratch, Mirror& inputs,
                                                             void* stream) const {
  if constexpr (TD_WITH_CUDA) return queue_chains(indexes, scratch, inputs, stream);
  return Codec::queue_indexes(indexes, scratch, inputs, stream);
}

}  // namespace torchdali::jpeg
