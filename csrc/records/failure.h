// What went wrong with a file of records, as a value that can cross to Python.
#pragma once

#include <system_error>

#include "io/open_file.h"
#include "records/bytes.h"

namespace torchdali::records {

struct Failure {
  std::string problem;  // Empty if all went well.
  int error_number = 0;
  int64_t row = 0, part = 0;  // In a batch.
};

template <class Work>
Failure attempt(Work work) {
  try {
    work();
    return {};
  } catch (const Damage& damage) {
    return {damage.what()};
  } catch (const std::system_error& error) {
    return {error.what(), error.code().value()};
  }
}

inline void read_into(std::span<uint8_t> to, const OpenFile& file, int64_t offset) {
  if (file.read_exactly(to.data(), to.size(), offset)) return;
  if (errno != 0) throw std::system_error(errno, std::generic_category());
  throw Damage("the file is cut off; it ends at offset " + std::to_string(file.size()));
}

}  // namespace torchdali::records
