// A batch's dealings with the file cache.
//
// A cache that uses the device keeps there the files that the GPU decodes, and on the host only
// their frames. It keeps all other files on the host, where they are decoded.
#pragma once

#include "engine/batch.h"
#include "io/file_cache.h"

namespace torchdali {

// The room that a read must leave after its file, for `open_with_cache`.
size_t spare_room(const FileCache& cache);

// As Source::open, for what a CacheStore has read. It keeps a new file that belongs on the host.
void open_with_cache(FileCache& cache, const ReadRequest& request, const Contents& contents,
                     uint64_t max_pixels, Source& source);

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
