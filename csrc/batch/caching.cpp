#include "batch/caching.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace torchdali {
namespace {

size_t slot_size(const Source& source) { return Staging::slot_size(source.frame.file_size); }

// Only pipelines heed a file's orientation, and they have no cache.
void open_on_device(const FileCache::Entry& entry, uint64_t max_pixels, Source& source) {
  std::memcpy(&source.frame, entry.note.data(), sizeof source.frame);
  if (uint64_t(source.frame.width) * source.frame.height > max_pixels) {
    return source.open({}, max_pixels);
  }
  source.state = Source::State::kEncoded;
  source.width = source.frame.width;
  source.height = source.frame.height;
  source.file = entry.contents.data();
  source.file_on_device = true;
}

}  // namespace

void open_with_cache(FileCache& cache, const char* path, Staging& staging, uint64_t max_pixels,
                     Source& source) {
  const FileCache::Entry entry = cache.find(path);
  if (!entry.note.empty()) return open_on_device(entry, max_pixels, source);
  if (!entry.contents.empty()) return source.open(staging.copy(entry.contents), max_pixels);
  const Bytes file = staging.read_file(path);
  source.open(file, max_pixels);
  const bool for_device = cache.uses_device() && source.state == Source::State::kEncoded;
  if (!file.empty() && !for_device) cache.keep(path, file);
}

void Intake::offer(FileCache& cache, const char* path, Source& source) {
  if (source.state != Source::State::kEncoded || source.file_on_device) return;
  const Bytes frame(reinterpret_cast<const uint8_t*>(&source.frame), sizeof source.frame);
  if (cache.admit(path, frame, slot_size(source))) files_.push_back({path, &source});
}

std::vector<Range> Intake::runs(const uint8_t* staging) {
  std::ranges::sort(files_, {}, [](const File& file) { return file.source->file; });
  std::vector<Range> runs;
  for (const File& file : files_) {
    const int64_t offset = file.source->file - staging;
    if (runs.empty() || runs.back().offset + runs.back().size != offset)
      runs.push_back({offset, 0});
    runs.back().size += slot_size(*file.source);
  }
  return runs;
}

void Intake::place(FileCache& cache, Bytes copies) {
  for (const auto& [path, source] : files_) {
    if (copies.size() < slot_size(*source)) {
      throw std::logic_error("torchdali bug: a cached file lacks its room");
    }
    cache.place(path, copies.first(source->frame.file_size));
    source->file = copies.data();
    source->file_on_device = true;
    copies = copies.subspan(slot_size(*source));
  }
  files_.clear();
}

}  // namespace torchdali
