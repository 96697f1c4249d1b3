// Brings the parsers to files. The only part of this folder that does any I/O.
#pragma once

#include "io/file_set.h"
#include "records/example.h"
#include "records/listing.h"

namespace torchdali::records {

struct Failure {
  std::string problem;  // Empty if all went well.
  int error_number = 0;
  int64_t row = 0, part = 0;  // In a batch.
};

// Both leave the place of a failure in listing.place.
Failure walk_file(RecordFormat format, FileSet& files, size_t file, size_t most, Listing& listing);
Failure read_index(RecordFormat format, Bytes index, Listing& listing);

struct BatchRequest {
  RecordFormat format;
  std::span<const int64_t> files;           // One for each row.
  std::span<const Extent> extents;          // [row][part]. A tar's missing member is at offset 0.
  std::span<const std::string_view> names;  // TFRecord's features.
  std::span<uint8_t> memory;                // At least memory_needed().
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
