#include "engine/index_gpu.h"

#include <algorithm>

#include "common/mirror_gpu.h"
#include "engine/streams_gpu.h"

namespace torchdali {

IndexNeeds index_needs(const Batch& batch) {
  size_t scratch = 0, inputs = kIndexingArrays * Arena::kAlignment;
  for (const Source& source : batch.sources) {
    if (source.state != Source::State::kNeedsIndex) continue;
    scratch += source.index->scratch_bytes;
    inputs += source.index->input_bytes;
  }
  return {round_up(inputs, Arena::kAlignment) + scratch, inputs};
}

void index_on_gpu(Batch& batch, const GpuResources& resources) {
  const auto stream = static_cast<cudaStream_t>(resources.stream);
  wait_for_allocations(resources);

  std::vector<Source*> sources;
  for (Source& source : batch.sources) {
    if (source.state == Source::State::kNeedsIndex) sources.push_back(&source);
  }
  std::ranges::sort(sources, std::greater{}, [](Source* source) { return source->file.size(); });
  const Codec* const codec = sources.at(0)->codec;
  std::vector<RegionIndex*> indexes;
  for (const Source* source : sources) {
    if (source->codec != codec) throw std::logic_error("torchdali bug: two codecs have indexes");
    indexes.push_back(source->index.get());
  }

  Arena scratch(resources.scratch);
  Mirror inputs(resources.pinned, scratch.take_area(index_needs(batch).pinned));
  const std::unique_ptr<GpuIndexing> work = codec->queue_indexes(indexes, scratch, inputs, stream);
  run_to_the_end(stream, [&] {
    upload({inputs.base().device, inputs.base().host, inputs.used()}, stream);
    work->launch();
  });
  for (size_t region = 0; region < sources.size(); ++region) {
    const bool is_sound = work->status(region) == DecodeStatus::kDone;
    sources[region]->state = is_sound ? Source::State::kEncoded : Source::State::kNeedsPillow;
  }
}

}  // namespace torchdali
