#include "engine/caching.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace torchdali {
namespace {

// A file's tables follow its slot, in the staging buffer and so on the device.
constexpr size_t kTablesRoom = round_up(sizeof(jpeg::Tables), Arena::kAlignment);

const uint8_t* tables_after(Bytes file) { return file.data() + Staging::slot_size(file.size()); }
size_t room_for(Bytes file) { return Staging::slot_size(file.size()) + kTablesRoom; }

void point_to_device(Bytes file, Source& source) {
  source.file = file;
  source.frame.tables = reinterpret_cast<const jpeg::Tables*>(tables_after(file));
  source.file_on_device = true;
}

// Only pipelines heed a file's orientation, and they have no cache.
void open_on_device(const FileCache::Entry& entry, uint64_t max_pixels, Source& source) {
  std::memcpy(&source.frame, entry.note.data(), sizeof source.frame);
  if (uint64_t(source.frame.width) * source.frame.height > max_pixels) {
    return source.open({}, max_pixels);
  }
  source.state = Source::State::kEncoded;
  source.width = source.frame.width;
  source.height = source.frame.height;
  point_to_device(entry.contents, source);
}

}  // namespace

void open_with_cache(FileCache& cache, const char* path, Staging& staging, uint64_t max_pixels,
                     Source& source) {
  const FileCache::Entry entry = cache.find(path);
  if (!entry.note.empty()) return open_on_device(entry, max_pixels, source);
  if (!entry.contents.empty()) return source.open(staging.copy(entry.contents), max_pixels);
  const Bytes file = staging.read_file(path, cache.uses_device() ? kTablesRoom : 0);
  source.open(file, max_pixels);
  if (cache.uses_device() && source.state == Source::State::kEncoded) {
    std::memcpy(const_cast<uint8_t*>(tables_after(file)), source.frame.tables,
                sizeof(jpeg::Tables));
  } else if (!file.empty()) {
    cache.keep(path, file);
  }
}

std::vector<int> open_from_device(FileCache& cache, std::span<const std::string_view> paths,
                                  uint64_t max_pixels, std::span<Source> sources) {
  const std::vector<FileCache::Entry> entries = cache.find_all(paths);
  std::vector<int> others;
  for (size_t index = 0; index < entries.size(); ++index) {
    if (entries[index].note.empty()) {
      others.push_back(index);
    } else {
      open_on_device(entries[index], max_pixels, sources[index]);
    }
  }
  return others;
}

void Intake::offer(FileCache& cache, const char* path, Source& source) {
  if (source.state != Source::State::kEncoded || source.file_on_device) return;
  const Bytes frame(reinterpret_cast<const uint8_t*>(&source.frame), sizeof source.frame);
  if (cache.admit(path, frame, room_for(source.file))) files_.push_back({path, &source});
}

std::vector<Range> Intake::runs(const uint8_t* staging) {
  std::ranges::sort(files_, {}, [](const File& file) { return file.source->file.data(); });
  std::vector<Range> runs;
  for (const File& file : files_) {
    const int64_t offset = file.source->file.data() - staging;
    if (runs.empty() || runs.back().offset + runs.back().size != offset)
      runs.push_back({offset, 0});
    runs.back().size += room_for(file.source->file);
  }
  return runs;
}

void Intake::place(FileCache& cache, Bytes copies) {
  for (const auto& [path, source] : files_) {
    if (copies.size() < room_for(source->file)) {
      throw std::logic_error("torchdali bug: a cached file lacks its room");
    }
    point_to_device(copies.first(source->file.size()), *source);
    cache.place(path, source->file);
    copies = copies.subspan(room_for(source->file));
  }
  files_.clear();
}

}  // namespace torchdali
