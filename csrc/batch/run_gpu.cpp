#include "batch/run_gpu.h"

#include <algorithm>
#include <cstring>

#include "batch/footprint.h"
#include "image/pass_gpu.h"
#include "jpeg/decode_gpu.h"

namespace torchdali {
namespace {

// An array that is written in pinned memory and read on the device.
template <class T>
struct Mirrored {
  T *host, *device;
};

// Builds a Tiling, an item at a time.
class Tiler {
 public:
  Tiler() = default;
  explicit Tiler(Mirrored<uint32_t> first_tiles)
      : host_(first_tiles.host), tiling_{first_tiles.device, 0, 0} {}

  void add(uint32_t tiles) {
    host_[tiling_.items++] = tiling_.tiles;
    tiling_.tiles += tiles;
  }

  const Tiling& tiling() const { return tiling_; }

 private:
  uint32_t* host_ = nullptr;
  Tiling tiling_{};
};

struct Copy {
  uint8_t* to;
  const uint8_t* from;
  size_t size;
};

// The sources that share the scratch memory at one time. Footprint describes the layout.
class Part {
 public:
  Part(const Batch& batch, std::span<Source* const> sources, const Footprint& footprint,
       const GpuResources& resources)
      : batch_(batch),
        sources_(sources),
        stream_(static_cast<cudaStream_t>(resources.stream)),
        pinned_base_(resources.pinned.data()),
        pinned_(pinned_base_) {
    Arena scratch(resources.scratch.data());
    areas_[0] = scratch.take<uint8_t>(footprint.even_area());
    areas_[1] = scratch.take<uint8_t>(footprint.odd_area());
    weights_ = scratch.take<uint8_t>(footprint.weights);
    descriptors_ = scratch.take<uint8_t>(footprint.descriptors);
  }

  void enqueue(const Outputs& outputs) {
    upload_files();
    place_pixels();
    describe_decoding();
    describe_passes(outputs);
    upload({descriptors_, pinned_base_, pinned_.used()});
    launch_decoding();
    // Only now: until the planes are made, the streams lie where these go.
    for (const Copy& copy : supplied_copies_) upload(copy);
    launch_passes();
  }

  // Once the stream has finished.
  void read_verdicts() const {
    for (Source* source : sources_) source->state = Source::State::kDone;
    for (size_t task = 0; task < encoded_.size(); ++task) {
      if (damaged_.host[task]) sources_[encoded_[task]]->state = Source::State::kNeedsPillow;
    }
  }

 private:
  template <class T>
  Mirrored<T> mirror(size_t count) {
    T* device = reinterpret_cast<T*>(descriptors_ + pinned_.used());
    return {pinned_.take<T>(count), device};
  }

  void upload(const Copy& copy) const {
    if (copy.size == 0) return;
    check_cuda(cudaMemcpyAsync(copy.to, copy.from, copy.size, cudaMemcpyHostToDevice, stream_),
               "copy to the GPU");
  }

  // Files that are neighbours in the staging buffer travel in one copy.
  void upload_files() {
    Arena files(areas_[0]);
    Copy run{};
    files_.resize(sources_.size());
    for (size_t index = 0; index < sources_.size(); ++index) {
      const Source& source = *sources_[index];
      if (source.state != Source::State::kEncoded) continue;
      encoded_.push_back(index);
      const size_t size = Staging::slot_size(source.frame.file_size);
      uint8_t* slot = files_[index] = files.take<uint8_t>(size);
      if (source.file != run.from + run.size) {
        upload(run);
        run = {slot, source.file, 0};
      }
      run.size += size;
    }
    upload(run);
  }

  void place_pixels() {
    Arena pixels(areas_[1]);
    for (const Source* source : sources_) {
      const Rect held = held_on_device(*source);
      const size_t area = size_t(held.width) * held.height;
      pixels_.push_back(pixels.take<Pixel>(area));
      if (source->state != Source::State::kSupplied) continue;
      const Pixel* first_row = source->supplied + size_t(held.y) * held.width;
      supplied_copies_.push_back({reinterpret_cast<uint8_t*>(pixels_.back()),
                                  reinterpret_cast<const uint8_t*>(first_row),
                                  area * sizeof(Pixel)});
    }
  }

  void describe_decoding() {
    // A thread block takes a whole file, so the largest must not be the last to start.
    std::ranges::sort(encoded_, std::greater{},
                      [&](int index) { return sources_[index]->frame.file_size; });
    const size_t count = encoded_.size();
    tasks_ = mirror<jpeg::Task>(count);
    damaged_ = mirror<uint32_t>(count);
    plane_tiles_ = Tiler(mirror<uint32_t>(count * jpeg::kMaxComponents));
    region_tiles_ = Tiler(mirror<uint32_t>(count));
    std::fill_n(damaged_.host, count, 0);

    Arena planes(areas_[0]), streams(areas_[1]);
    for (size_t i = 0; i < count; ++i) {
      const Source& source = *sources_[encoded_[i]];
      jpeg::Task& task = tasks_.host[i];
      jpeg::cover_region(source.frame, source.region, task);
      jpeg::place_stream(task, streams);
      jpeg::place_index(task, streams);
      jpeg::place_planes(task, planes);
      task.file = files_[encoded_[i]];
      task.pixels = pixels_[encoded_[i]];
      task.damaged = damaged_.device + i;
      for (int index = 0; index < jpeg::kMaxComponents; ++index) {
        const Rect blocks = index < task.frame.component_count ? task.planes[index].blocks : Rect{};
        plane_tiles_.add(ceil_div(blocks.width * blocks.height, jpeg::kBlocksPerTile));
      }
      region_tiles_.add(count_tiles(task.region.width, task.region.height));
    }
  }

  // Level n holds pass n of every view that has one, and is one launch.
  void describe_passes(const Outputs& outputs) {
    struct Progress {
      int row;
      const Pixel* input;
      Rect held;
    };
    std::vector<Progress> unfinished;
    for (size_t index = 0; index < sources_.size(); ++index) {
      for (const int row : sources_[index]->views) {
        unfinished.push_back({row, pixels_[index], held_on_device(*sources_[index])});
        pass_count_ += batch_.views[row].chain.passes().size();
      }
    }
    const Mirrored<uint8_t> tables = mirror<uint8_t>(outputs.tables.size());
    std::ranges::copy(outputs.tables, tables.host);
    passes_ = mirror<image::PassTask>(pass_count_);
    const Mirrored<uint32_t> first_tiles = mirror<uint32_t>(pass_count_);

    Arena weights(weights_);
    for (size_t level = 0, next = 0; !unfinished.empty(); ++level) {
      Tiler tiler({first_tiles.host + next, first_tiles.device + next});
      Arena results(areas_[level % 2]);
      std::vector<Progress> continuing;
      for (const auto& [row, input, held] : unfinished) {
        const View& view = batch_.views[row];
        image::PassTask& task = passes_.host[next++];
        task = {view.chain.passes()[level], input, held.width, nullptr, nullptr, {}};
        image::read_from(held, task.pass);
        image::place_weights(task, weights);
        const Rect whole{0, 0, task.pass.maps[image::kX].size, task.pass.maps[image::kY].size};
        tiler.add(count_tiles(whole.width, whole.height));
        if (level + 1 == view.chain.passes().size()) {
          task.output = final_output(outputs.destinations[row], tables.device, view.table);
        } else {
          Pixel* result = results.take<Pixel>(image::output_area(task.pass));
          task.output.data = result;
          continuing.push_back({row, result, whole});
        }
      }
      levels_.push_back(tiler.tiling());
      unfinished = std::move(continuing);
    }
  }

  void launch_decoding() const {
    if (encoded_.empty()) return;
    jpeg::launch_unstuff(tasks_.device, encoded_.size(), stream_);
    jpeg::launch_index(tasks_.device, encoded_.size(), stream_);
    jpeg::launch_reconstruct(tasks_.device, plane_tiles_.tiling(), stream_);
    jpeg::launch_convert(tasks_.device, region_tiles_.tiling(), stream_);
  }

  void launch_passes() const {
    image::launch_weights(passes_.device, pass_count_, stream_);
    const image::PassTask* tasks = passes_.device;
    for (const Tiling& level : levels_) {
      image::launch_passes(tasks, level, stream_);
      tasks += level.items;
    }
    if (encoded_.empty()) return;
    check_cuda(cudaMemcpyAsync(damaged_.host, damaged_.device, encoded_.size() * sizeof(uint32_t),
                               cudaMemcpyDeviceToHost, stream_),
               "copy from the GPU");
  }

  const Batch& batch_;
  std::span<Source* const> sources_;
  cudaStream_t stream_;
  uint8_t* pinned_base_;
  Arena pinned_;
  uint8_t *areas_[2], *weights_, *descriptors_;

  std::vector<uint8_t*> files_;  // By source, as is pixels_.
  std::vector<Pixel*> pixels_;
  std::vector<Copy> supplied_copies_;

  std::vector<int> encoded_;  // The source of each task.
  Mirrored<jpeg::Task> tasks_{};
  Mirrored<uint32_t> damaged_{};
  Tiler plane_tiles_, region_tiles_;

  size_t pass_count_ = 0;
  Mirrored<image::PassTask> passes_{};
  std::vector<Tiling> levels_;
};

// The present end of a stream. Waiting for it sleeps, where cudaStreamSynchronize would spin and
// take a core from the readers.
struct Marker {
  explicit Marker(cudaStream_t stream) {
    check_cuda(cudaEventCreateWithFlags(&event, cudaEventBlockingSync | cudaEventDisableTiming),
               "create an event");
    const cudaError_t status = cudaEventRecord(event, stream);
    if (status != cudaSuccess) cudaEventDestroy(event);
    check_cuda(status, "record an event");
  }
  Marker(const Marker&) = delete;
  ~Marker() { cudaEventDestroy(event); }

  cudaEvent_t event;
};

void run_part(Part& part, const Outputs& outputs, cudaStream_t stream) {
  try {
    part.enqueue(outputs);
  } catch (...) {
    cudaStreamSynchronize(stream);  // The caller is about to free what queued work uses.
    throw;
  }
  check_cuda(cudaEventSynchronize(Marker(stream).event), "run the batch");
  part.read_verdicts();
}

}  // namespace

GpuNeeds gpu_needs(const Batch& batch, size_t table_bytes) {
  const Footprint base = Footprint::without_sources(table_bytes);
  Footprint all = base;
  size_t least = 0;
  for (const Source& source : batch.sources) {
    if (!source.is_ready()) continue;
    const Footprint own = Footprint::of(batch, source);
    least = std::max(least, (base + own).total());
    all = all + own;
  }
  return {least, all.total(), all.descriptors};
}

void run_on_gpu(Batch& batch, const Outputs& outputs, const GpuResources& resources) {
  const auto stream = static_cast<cudaStream_t>(resources.stream);
  const Marker allocated(static_cast<cudaStream_t>(resources.allocation_stream));
  check_cuda(cudaStreamWaitEvent(stream, allocated.event), "order two streams");

  std::vector<Source*> ready;
  for (Source& source : batch.sources) {
    if (source.is_ready()) ready.push_back(&source);
  }
  std::ranges::sort(ready, {}, &Source::file);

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
    run_part(part, outputs, stream);
  }
}

}  // namespace torchdali
