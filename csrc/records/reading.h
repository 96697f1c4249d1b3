// Brings the parsers to files, and to parts of files that are in memory.
#pragma once

#include "io/file_set.h"
#include "records/example.h"
#include "records/failure.h"
#include "records/listing.h"

namespace torchdali::records {

// These leave the place of a failure in listing.place.
Failure walk_file(RecordFormat format, FileSet& files, size_t file, size_t most, Listing& listing);
// `window` is the part of the file from listing.place on. The walk stops where it needs more.
Failure walk_window(RecordFormat format, Bytes window, int64_t file_size, size_t most,
                    Listing& listing);
Failure read_index(RecordFormat format, Bytes index, Listing& listing);

// The file number of a row whose records are in the memory already. Its extents are there too.
constexpr int64_t kInMemory = -1;

struct BatchRequest {
  RecordFormat format;
  std::span<const int64_t> files;           // One for each row.
  std::span<const Extent> extents;          // [row][part]. A tar's missing member is at offset 0.
  std::span<const std::string_view> names;  // TFRecord's features.
  std::span<uint8_t> memory;                // For files, at least memory_needed().
  // [output][row]. The outputs are the features, the members, or the payload and its labels.
  std::span<RecordField> fields;
};

size_t memory_needed(std::span<const Extent> extents);

using ForEach = std::function<void(int, std::function<void(int)>)>;

// Payloads stay where they were read, and those of one output lie in the rows' order. `numbers`
// gets each output's floats or integers, end to end.
Failure read_batch(const BatchRequest& request, FileSet& files, const ForEach& for_each,
                   std::vector<std::vector<uint8_t>>& numbers);

}  // namespace torchdali::records
