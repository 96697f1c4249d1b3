// The features of a tf.train.Example, from protobuf's wire format.
#pragma once

#include <vector>

#include "records/bytes.h"

namespace torchdali::records {

struct Feature {
  ListType type = ListType::kAbsent;
  int64_t count = 0;             // Of the list's values.
  Bytes bytes;                   // The first string, within the example.
  std::vector<uint8_t> numbers;  // As float or int64_t.
};

// A feature for each name.
std::vector<Feature> parse_example(Bytes example, std::span<const std::string_view> names);

}  // namespace torchdali::records
