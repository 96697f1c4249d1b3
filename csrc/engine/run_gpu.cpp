#include "engine/run_gpu.h"

#include <algorithm>
#include <cstring>

#include "engine/footprint.h"
#include "engine/stages_gpu.h"
#include "engine/streams_gpu.h"

namespace torchdali {
namespace {

// One codec's share of a part.
struct Decoding {
  std::vector<Source*> sources;  // For each of its regions.
  std::unique_ptr<GpuDecoding> work;
};

// The groups that share the scratch memory at one time. Footprint describes the layout.
class Part {
 public:
  Part(Batch& batch, std::span<Group* const> groups, const Footprint& footprint,
       const GpuResources& resources)
      : batch_(batch),
        groups_(groups),
        stream_(static_cast<cudaStream_t>(resources.stream)),
        scratch_(resources.scratch),
        areas_{scratch_.take_area(footprint.even_area()), scratch_.take_area(footprint.odd_area())},
        lasting_(scratch_.take_area(footprint.lasting)),
        mirror_(resources.pinned, scratch_.take_area(footprint.descriptors)) {
    for (const Group* group : groups) {
      for (const int index : group->sources) sources_.push_back(&batch.sources[index]);
      rows_.insert(rows_.end(), group->rows.begin(), group->rows.end());
    }
    std::ranges::sort(sources_, {}, [](const Source* source) { return source->file.data(); });
  }

  void enqueue(const Outputs& outputs) {
    upload_files();
    place_pixels();
    describe_decoding();
    const GpuStages stages(batch_, rows_, source_images(), outputs, areas_, lasting_, mirror_);
    upload({mirror_.base().device, mirror_.base().host, mirror_.used()}, stream_);
    launch_decoding();
    // Only now: until the planes are made, the streams lie where these go.
    for (const Copy& copy : supplied_copies_) upload(copy, stream_);
    stages.launch(stream_);
    for (const Decoding& decoding : decodings_) decoding.work->download_statuses();
  }

  // Once the stream has finished.
  void read_statuses() const {
    for (const Decoding& decoding : decodings_) {
      for (size_t region = 0; region < decoding.sources.size(); ++region) {
        const DecodeStatus status = decoding.work->status(region);
        if (status == DecodeStatus::kDone) continue;
        Source& source = *decoding.sources[region];
        // Only Python fetches files back from the device.
        const bool ours = status == DecodeStatus::kNeedsHost && !source.file_on_device;
        source.state = ours ? Source::State::kNeedsHost : Source::State::kNeedsPillow;
      }
    }
    for (Group* group : groups_) {
      if (batch_.is_ready(*group)) batch_.finish(*group);
    }
  }

 private:
  // Files that lie close in the staging buffer travel in one copy, with what is between them.
  void upload_files() {
    Copy run{areas_[0].data(), nullptr, 0};
    files_.resize(sources_.size());
    for (size_t index = 0; index < sources_.size(); ++index) {
      const Source& source = *sources_[index];
      if (source.state != Source::State::kEncoded) continue;
      encoded_.push_back(index);
      if (source.index) continue;
      if (source.file_on_device) {
        files_[index] = source.file.data();
        continue;
      }
      const size_t skew = reinterpret_cast<uintptr_t>(source.file.data()) % Arena::kAlignment;
      const uint8_t* start = source.file.data() - skew;
      if (!run.from || start > run.from + run.size + kWidestGap) {
        upload(run, stream_);
        run = {run.to + run.size, start, 0};
      }
      files_[index] = run.to + (source.file.data() - run.from);
      const size_t end = source.file.data() - run.from + source.file.size();
      run.size = std::max(run.size, round_up(end, Arena::kAlignment));
      if (!contains(areas_[0], reinterpret_cast<uintptr_t>(run.to), run.size)) {
        throw std::length_error("torchdali bug: the files do not fit their area");
      }
    }
    upload(run, stream_);
  }

  void place_pixels() {
    Arena pixels(areas_[1]);
    for (const Source* source : sources_) {
      if (source->state == Source::State::kResident) {
        pixels_.push_back(const_cast<Pixel*>(source->supplied));
        continue;
      }
      const Rect held = held_on_device(*source);
      const size_t area = area_of(held);
      pixels_.push_back(pixels.take<Pixel>(area));
      if (source->state != Source::State::kSupplied) continue;
      const Pixel* first_row = source->supplied + size_t(held.y - source->held.y) * held.width;
      supplied_copies_.push_back({reinterpret_cast<uint8_t*>(pixels_.back()),
                                  reinterpret_cast<const uint8_t*>(first_row),
                                  area * sizeof(Pixel)});
    }
  }

  void describe_decoding() {
    // A thread block takes a whole file, so the largest must not be the last to start.
    std::ranges::sort(encoded_, std::greater{},
                      [&](int index) { return sources_[index]->file.size(); });
    Arena planes(areas_[0]), streams(areas_[1]);
    std::vector<int> left = encoded_;
    while (!left.empty()) {
      const Codec* const codec = sources_[left[0]]->codec;
      Decoding& decoding = decodings_.emplace_back();
      std::vector<GpuRegion> regions;
      for (const int index : left) {
        Source* const source = sources_[index];
        if (source->codec != codec) continue;
        decoding.sources.push_back(source);
        regions.push_back({source, source->region, files_[index], pixels_[index]});
      }
      decoding.work = codec->queue(regions, {streams, planes, mirror_}, stream_);
      std::erase_if(left, [&](int index) { return sources_[index]->codec == codec; });
    }
  }

  std::vector<DeviceImage> source_images() const {
    std::vector<DeviceImage> images(batch_.sources.size());
    for (size_t index = 0; index < sources_.size(); ++index) {
      images[sources_[index] - batch_.sources.data()] = {pixels_[index],
                                                         held_on_device(*sources_[index])};
    }
    return images;
  }

  void launch_decoding() const {
    for (const Decoding& decoding : decodings_) decoding.work->make_streams();
    for (const Decoding& decoding : decodings_) decoding.work->make_planes();
    for (const Decoding& decoding : decodings_) decoding.work->make_pixels();
  }

  Batch& batch_;
  std::span<Group* const> groups_;
  cudaStream_t stream_;
  Arena scratch_;
  std::span<uint8_t> areas_[2], lasting_;
  Mirror mirror_;
  std::vector<Source*> sources_;  // In the order of their files in memory.
  std::vector<int> rows_;

  std::vector<const uint8_t*> files_;  // By source, as is pixels_.
  std::vector<Pixel*> pixels_;
  std::vector<Copy> supplied_copies_;

  std::vector<int> encoded_;  // The sources that the GPU decodes.
  std::vector<Decoding> decodings_;
};

}  // namespace

GpuNeeds gpu_needs(const Batch& batch, size_t table_bytes) {
  const Footprint base = Footprint::without_sources(table_bytes);
  Footprint all = base;
  size_t least = 0;
  for (const Group& group : batch.groups) {
    if (!batch.is_ready(group)) continue;
    const Footprint own = Footprint::of(batch, group);
    least = std::max(least, (base + own).total());
    all = all + own;
  }
  return {least, all.total(), all.descriptors};
}

void run_on_gpu(Batch& batch, const Outputs& outputs, const GpuResources& resources) {
  const auto stream = static_cast<cudaStream_t>(resources.stream);
  wait_for_allocations(resources);

  std::vector<Group*> ready;
  for (Group& group : batch.groups) {
    if (batch.is_ready(group)) ready.push_back(&group);
  }
  std::ranges::sort(ready, {}, [&](const Group* group) {
    return group->sources.empty() ? nullptr : batch.sources[group->sources[0]].file.data();
  });

  for (size_t first = 0, end = 0; first < ready.size(); first = end) {
    Footprint footprint = Footprint::without_sources(outputs.tables.size());
    for (; end < ready.size(); ++end) {
      const Footprint larger = footprint + Footprint::of(batch, *ready[end]);
      if (larger.total() > resources.scratch.size()) break;
      footprint = larger;
    }
    if (end == first || footprint.descriptors > resources.pinned.size()) {
      throw std::logic_error("torchdali bug: a run was given less memory than it asked for");
    }
    Part part(batch, std::span(ready).subspan(first, end - first), footprint, resources);
    run_to_the_end(stream, [&] { part.enqueue(outputs); });
    part.read_statuses();
  }
}

}  // namespace torchdali
