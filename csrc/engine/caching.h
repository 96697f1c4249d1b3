// A batch's dealings with the file cache.
//
// A cache that uses the device keeps there the files that the GPU decodes, and on the host only
// their frames. It keeps all other files on the host, where they are decoded.
#pragma once

#include "engine/batch.h"
#include "io/file_cache.h"

namespace torchdali {

// As Source::open on the file's contents, which are read only if the cache lacks them.
void open_with_cache(FileCache& cache, const char* path, Staging& staging, uint64_t max_pixels,
                     Source& source);

// Opens the sources whose files are on the device, and returns the indices of the others.
std::vector<int> open_from_device(FileCache& cache, std::span<const std::string_view> paths,
                                  uint64_t max_pixels, std::span<Source> sources);

// The files that a batch adds to the device's cache.
class Intake {
 public:
  // Takes the source, if it is new to the cache and there is room.
  void offer(FileCache& cache, const char* path, Source& source);
  // The parts of the staging buffer that hold them.
  std::vector<Range> runs(const uint8_t* staging);
  // Once copies of those parts, end to end, are queued ahead of all later runs.
  void place(FileCache& cache, Bytes copies);

 private:
  struct File {
    const char* path;
    Source* source;
  };

  std::vector<File> files_;
};

}  // namespace torchdali
