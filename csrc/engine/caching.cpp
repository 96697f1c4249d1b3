#include "engine/caching.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "codecs/jpeg/codec.h"

namespace torchdali {
namespace {

// A file's tables follow its slot, in the staging buffer and so on the device.
constexpr size_t kTablesRoom = round_up(sizeof(jpeg::Tables), Arena::kAlignment);

const uint8_t* tables_after(Bytes file) { return file.data() + Staging::slot_size(file.size()); }
size_t room_for(Bytes file) { return Staging::slot_size(file.size()) + kTablesRoom; }

// The device keeps the files for which a note can stand in for the header.
bool suits_device(const Source& source) {
  return source.state == Source::State::kEncoded && source.codec == &jpeg::kSequentialCodec;
}

void point_to_device(Bytes file, Source& source) {
  source.file = file;
  source.frame.tables = reinterpret_cast<const jpeg::Tables*>(tables_after(file));
  source.file_on_device = true;
}

// Only pipelines heed a file's orientation, and they have no cache.
void open_on_device(const Contents& contents, uint64_t max_pixels, Source& source) {
  std::memcpy(&source.frame, contents.note.data(), sizeof source.frame);
  if (uint64_t(source.frame.width) * source.frame.height > max_pixels) {
    return source.open({ReadStatus::kUnstaged}, max_pixels);
  }
  source.state = Source::State::kEncoded;
  source.codec = &jpeg::kSequentialCodec;
  source.width = source.frame.width;
  source.height = source.frame.height;
  point_to_device(contents.bytes, source);
}

}  // namespace

size_t spare_room(const FileCache& cache) { return cache.uses_device() ? kTablesRoom : 0; }

void open_with_cache(FileCache& cache, const ReadRequest& request, const Contents& contents,
                     uint64_t max_pixels, Source& source) {
  if (!contents.note.empty()) return open_on_device(contents, max_pixels, source);
  source.open(contents, max_pixels);
  if (request.is_cached || contents.status != ReadStatus::kOk) return;
  if (cache.uses_device() && suits_device(source)) {
    std::memcpy(const_cast<uint8_t*>(tables_after(source.file)), source.frame.tables,
                sizeof(jpeg::Tables));
  } else {
    cache.keep(request.path, source.file);
  }
}

void Intake::offer(FileCache& cache, const char* path, Source& source) {
  if (!suits_device(source) || source.file_on_device) return;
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
